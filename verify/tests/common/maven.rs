//! Fetches published Java libraries at test time, so that none of their code is committed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

/// The class path of these artifacts and of their dependencies.
///
/// An artifact is `GROUP:ARTIFACT:VERSION`, with an optional `:CLASSIFIER` such as `:tests`. Maven
/// takes seconds to start, so each answer is kept under `target/` for as long as its jars exist.
pub fn classpath(artifacts: &[&str]) -> String {
    let mut hasher = DefaultHasher::new();
    artifacts.hash(&mut hasher);
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("maven");
    let folder = root.join(format!("{:016x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    // Maven's local repository is not safe for two downloads at once.
    let lock = File::create(root.join("lock")).unwrap();
    lock.lock().unwrap();

    let answer = folder.join("classpath");
    if let Ok(classpath) = fs::read_to_string(&answer)
        && std::env::split_paths(&classpath).all(|jar| jar.exists())
    {
        return classpath;
    }
    fs::write(folder.join("pom.xml"), pom(artifacts)).unwrap();
    let output = Command::new("mvn")
        .args(["--batch-mode", "--quiet", "dependency:build-classpath"])
        .arg("-Dmdep.outputFile=classpath")
        .env("MAVEN_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .current_dir(&folder)
        .output()
        .expect("Maven is installed");
    let log = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "Maven could not fetch {artifacts:?}:\n{log}");
    fs::read_to_string(answer).unwrap()
}

fn pom(artifacts: &[&str]) -> String {
    let dependency = |artifact: &&str| {
        let tags = ["groupId", "artifactId", "version", "classifier"];
        let parts = tags.iter().zip(artifact.split(':'));
        let elements: String = parts.map(|(tag, part)| format!("<{tag}>{part}</{tag}>")).collect();
        format!("<dependency>{elements}</dependency>")
    };
    let dependencies: String = artifacts.iter().map(dependency).collect();
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>poolproof</groupId>\
         <artifactId>test</artifactId><version>1</version>\
         <dependencies>{dependencies}</dependencies></project>"
    )
}
