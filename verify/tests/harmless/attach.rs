//! Attaching sends SIGQUIT only if HotSpot itself handles that signal.

use crate::support::{Folder, Jdk, Outcome, Process, source};

fn diagnose(folder: &Folder, process: &Process) -> Outcome {
    Outcome::of(&mut folder.poolproof(&format!("diagnose --pid {}", process.child.id())))
}

fn build_native(jdk: &Jdk, folder: &Folder, options: &[&str]) {
    let mut cc = folder.command(&["cc", "-o", "native"]);
    for include in ["include", "include/linux"] {
        cc.arg("-I").arg(jdk.home.join(include));
    }
    Outcome::of(cc.args(options).arg(source("takes_sigquit.c")).arg("-ldl")).succeeded();
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_host_that_embeds_a_jvm_is_signalled_only_if_it_sets_no_handlers() {
    let (jdk, folder) = (Jdk::newest(), Folder::new());
    let library = jdk.home.join("lib/server/libjvm.so");
    for sets_handler in [true, false] {
        build_native(&jdk, &folder, if sets_handler { &[] } else { &["-DLEAVE_SIGNALS_ALONE"] });
        let mut host = Process::start(&mut folder.command(&[&folder.join("native"), &library]));
        assert_eq!(host.ask(""), "alive");
        if sets_handler {
            diagnose(&folder, &host).was_refused("native may have taken that signal");
            let mut record = folder.poolproof(&format!("record --pid {}", host.child.id()));
            Outcome::of(&mut record).was_refused("native may have taken that signal");
        } else {
            diagnose(&folder, &host).succeeded();
        }
        assert_eq!(host.ask(""), "alive");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_jvm_whose_native_library_took_the_signal_is_not_signalled() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("Subject.java", ".");
    build_native(&jdk, &folder, &["-shared", "-fPIC"]);
    for listens in ["-XX:-StartAttachListener", "-XX:+StartAttachListener"] {
        let mut jvm = Process::start(&mut folder.command(&jdk.java(&[listens, "Subject"])));
        assert_eq!(jvm.ask(&format!("load {}", folder.join("native").display())), "loaded");
        if listens.contains('+') {
            diagnose(&folder, &jvm).succeeded();
        } else {
            diagnose(&folder, &jvm).was_refused("-XX:+StartAttachListener");
        }
        assert_eq!(jvm.ask(""), "alive");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_a_jvm_whose_native_library_cannot_be_read_is_not_signalled() {
    let jdk = Jdk::oldest();
    let folder = jdk.compile("Subject.java", ".");
    build_native(&jdk, &folder, &["-shared", "-fPIC"]);
    let mut jvm = Process::start(&mut folder.command(&jdk.java(&["Subject"])));
    assert_eq!(jvm.ask(&format!("load {}", folder.join("native").display())), "loaded");
    std::fs::remove_file(folder.join("native")).unwrap();
    let pid = jvm.child.id().to_string();
    let mut words = vec![env!("CARGO_BIN_EXE_poolproof"), "diagnose", "--pid", &pid];
    if rustix::process::geteuid().is_root() {
        // Without these capabilities, as in a container, even root cannot read a deleted library.
        words.splice(..0, ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]);
    }
    Outcome::of(&mut folder.command(&words)).was_refused("may have taken that signal");
    assert_eq!(jvm.ask(""), "alive");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_attaching_is_refused_however_it_was_turned_off() {
    const OFF: &str = "-XX:+DisableAttachMechanism";
    let jdk = Jdk::newest();
    let folder = Jdk::oldest().compile("Subject.java", ".");
    folder.write("options", &format!("# no attaching\n-Da=b \"{OFF}\"\n"));
    folder.write("flags", "+DisableAttachMechanism\n");
    for (variable, value, option) in [
        ("JAVA_TOOL_OPTIONS", OFF, "-Da=b"),
        ("JDK_JAVA_OPTIONS", "@options", "-Da=b"),
        ("_JAVA_OPTIONS", OFF, "-XX:-DisableAttachMechanism"),
        ("UNUSED", "", "-XX:Flags=flags"),
    ] {
        let mut java = folder.command(&jdk.java(&[option, "Subject"]));
        let mut jvm = Process::start(java.env(variable, value));
        assert_eq!(jvm.ask(""), "alive");
        diagnose(&folder, &jvm).was_refused(&format!("it runs with {OFF}"));
        // A signal would have made the JVM print its threads.
        assert_eq!(jvm.ask(""), "alive");
    }
    let mut java = folder.command(&jdk.java(&["-XX:-DisableAttachMechanism", "Subject"]));
    let mut jvm = Process::start(java.env("JAVA_TOOL_OPTIONS", OFF));
    assert_eq!(jvm.ask(""), "alive");
    diagnose(&folder, &jvm).succeeded();
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_root_attaches_to_the_jvm_of_another_user() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can start a JVM as another user");
    }
    let folder = Jdk::oldest().compile("Subject.java", ".");
    // JDK 8 accepts commands only from its own user. Later versions also accept them from root.
    for jdk in [Jdk::oldest(), Jdk::newest()] {
        let mut jvm =
            Process::start(&mut folder.command(&jdk.java_as_nobody(&folder, &["Subject"])));
        assert_eq!(jvm.ask("get user.name"), "nobody");
        let report = diagnose(&folder, &jvm).succeeded();
        assert!(!report.contains("agent"), "{report}");
        let recorder = folder.record_running(&jvm);
        assert_eq!(jvm.ask("work"), "worked");
        recorder.interrupt();
        assert!(folder.recording().contains("Subject.java"), "{}", folder.recording());
        std::fs::remove_file(folder.join("poolproof.toml")).unwrap();
    }
}
