//! Neither agent calls a method that the application could have written. `Overridable.java` reads their bytecode.

use crate::maven::classpath;
use crate::support::{ASM, Jdk, Outcome, agent_jar, source};

#[test]
#[ignore = "needs a JDK and Maven"]
fn jvm_every_call_that_could_reach_the_application_is_known_to_be_harmless() {
    let (jdk, path) = (Jdk::newest(), classpath(&ASM) + ":.");
    let folder = jdk.compile("Overridable.java", &path);
    let calls_in = |jar: &str| {
        Outcome::of(&mut folder.command(&jdk.java(&["-cp", &path, "Overridable", jar]))).succeeded()
    };

    // The agents are compiled for Java 8, where joining strings is a plain call.
    let careless = source("Careless.java");
    jdk.tool("javac", &folder, &["--release", "8", "-d", "careless", careless.to_str().unwrap()]);
    jdk.tool("jar", &folder, &["cf", "careless.jar", "-C", "careless", "."]);
    assert_eq!(
        calls_in("careless.jar"),
        "Careless.at Map.put(argument)\nCareless.at Thread.getState\nCareless.iterates Iterable.iterator\n\
         Careless.printsLater StringBuilder.append(argument)\n"
    );

    let harmless: Vec<_> = include_str!("overridable.txt").lines().collect();
    for agent in ["record", "diagnose"] {
        let calls = calls_in(&agent_jar(agent));
        let new: Vec<_> = calls.lines().filter(|call| !harmless.contains(call)).collect();
        assert!(
            new.is_empty(),
            "read fields instead, or give a reason in overridable.txt: {new:#?}"
        );
    }
}
