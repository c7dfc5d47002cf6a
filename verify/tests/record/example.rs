//! Takes `examples/pdf-service` from one healthy request, through the predicted hang, to the fix.

use std::io::Write;
use std::net::TcpStream;
use std::thread::{self, JoinHandle};

use crate::support::{Folder, Process, compile, java, jdks, printed, root, version};

fn request(port: u16) -> JoinHandle<bool> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    thread::spawn(move || {
        std::io::read_to_string(stream).is_ok_and(|it| it.contains("12288 bytes"))
    })
}

fn wave(port: u16, requests: u64) -> Vec<JoinHandle<bool>> {
    (0..requests).map(|_| request(port)).collect()
}

fn is_answered(wave: Vec<JoinHandle<bool>>) -> bool {
    wave.into_iter().all(|request| request.join().unwrap())
}

fn port(service: &mut Process) -> u16 {
    service.after("Listening on port ").parse().unwrap()
}

#[test]
#[ignore = "needs a JDK and Debian's jars"]
fn jvm_the_pdf_service_hangs_where_one_request_said_and_the_first_fix_holds() {
    let (folder, jdk) = (Folder::new(), jdks().into_iter().find(|jdk| version(jdk) >= 11).unwrap());
    let classes = compile(&jdk, &folder, &[root().join("examples/pdf-service/PdfService.java")]);
    let service = |fixed| java(&jdk, &classes, &["-Dport=0", fixed, "com.example.pdf.PdfService"]);

    let mut recorder = Process::start(folder.recorder("--timeout 120", &service("-Dfixed=false")));
    assert!(is_answered(wave(port(&mut recorder), 1)));
    let (code, said) = recorder.interrupt();
    assert_eq!(code, Some(0), "{said}");
    assert!(
        said.contains("DEADLOCK at 8 requests at once") && said.contains("First fix"),
        "{said}"
    );
    let advice =
        printed(&folder.poolproof("advise --timeout 120 poolproof.toml").output().unwrap());
    assert!(advice.contains("Raise the workers of render from 8 to 101"), "{advice}");
    assert!(advice.contains("Wait by callback in Renderer.document"), "{advice}");
    let limit = folder.json("limit poolproof.toml")["deadlocks_at"].as_u64().unwrap();
    assert_eq!(limit, 8, "{}", folder.text());

    let mut unrecorded = Process::start(folder.command(&service("-Dfixed=false")));
    let at = port(&mut unrecorded);
    assert!((0..3).all(|_| is_answered(wave(at, limit - 1))));
    let mut requests = wave(at, limit);
    let diagnosis = (0..200).find_map(|_| {
        if requests.iter().all(JoinHandle::is_finished) {
            requests = wave(at, limit);
        }
        let found = folder.json(&format!("diagnose --timeout 0 --pid {}", unrecorded.child.id()));
        Some(found).filter(|found| found["verdict"] == "deadlock")
    });
    let cause = &diagnosis.expect("it hangs")["findings"][0];
    assert_eq!((&cause["pool"], &cause["count"]), (&"render-".into(), &limit.into()), "{cause}");
    unrecorded.child.kill().unwrap();

    let mut enlarged = Process::start(folder.command(&service("-Dworkers=101")));
    assert!(is_answered(wave(port(&mut enlarged), 10 * limit)));
    enlarged.child.kill().unwrap();

    let mut recorder =
        Process::start(folder.recorder("--out fixed.toml", &service("-Dfixed=true")));
    assert!(is_answered(wave(port(&mut recorder), 10 * limit)));
    let (_, said) = recorder.interrupt();
    assert_eq!(folder.json("limit fixed.toml")["safe_up_to"], "any", "{said}");
}
