//! Builds many small programs with one run of a compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::case::Program;
use crate::maven;

const QUICK_JVM: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"];
const JAVA_LIBRARIES: [&str; 8] = [
    "org.springframework.boot:spring-boot-starter:4.2.0",
    "org.springframework.boot:spring-boot-starter-jdbc:4.2.0",
    "org.springframework.boot:spring-boot-starter-jetty:4.2.0",
    "org.springframework.boot:spring-boot-starter-tomcat:4.2.0",
    "org.springframework:spring-web:7.1.0",
    "com.h2database:h2:2.5.252",
    "io.netty:netty-transport:4.2.21.Final",
    "io.projectreactor:reactor-core:3.9.0",
];
const KOTLIN_COMPILER: &str = "org.jetbrains.kotlin:kotlin-compiler-embeddable:2.4.21";
const KOTLIN_LIBRARIES: [&str; 5] = [
    "org.jetbrains.kotlin:kotlin-stdlib:2.4.21",
    "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.11.0",
    "com.zaxxer:HikariCP:7.1.0",
    "com.h2database:h2:2.5.252",
    "org.slf4j:slf4j-nop:2.0.20",
];
const CARGO_MANIFEST: &str = r#"
package = { name = "recipes", edition = "2024" }
workspace = {}
profile.dev.debug = false
[dependencies]
futures-executor = "0.3"
r2d2 = "0.8"
rayon = "1"
tokio = { version = "1", features = ["rt-multi-thread", "sync"] }
"#;

#[derive(Clone, Copy)]
pub enum Toolchain {
    Java,
    JavaWithLibraries,
    Kotlin,
    Python,
    Rust,
    Go,
}

impl Toolchain {
    /// Builds the programs in `root`, each in a package of its own. Returns the command for each.
    pub fn build(self, root: &Path, programs: &[&Program]) -> Vec<Command> {
        let names: Vec<_> = (0..programs.len()).map(|index| format!("p{index}")).collect();
        let write = |(name, program): (&String, &&Program)| {
            let (file, header) = match self {
                Self::Java | Self::JavaWithLibraries => ("Main.java", format!("package {name};")),
                Self::Kotlin => ("Main.kt", format!("package {name};")),
                Self::Python => ("main.py", String::new()),
                Self::Rust => ("mod.rs", String::new()),
                Self::Go => ("main.go", format!("package {name};")),
            };
            let folder = root.join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("application.properties"), &program.properties).unwrap();
            fs::write(folder.join(file), header + &program.source).unwrap();
            folder.join(file)
        };
        let files: Vec<_> = names.iter().zip(programs).map(write).collect();
        let launch = self.compile(root, &names, &files);
        let command = |(name, program): (&String, &&Program)| {
            let mut command = launch(name, program);
            command.envs(program.environment.iter().map(|line| line.split_once('=').unwrap()));
            command.current_dir(root.join(name));
            command
        };
        names.iter().zip(programs).map(command).collect()
    }

    fn compile(self, root: &Path, names: &[String], files: &[PathBuf]) -> Launcher {
        let classes = root.join("classes").display().to_string();
        match self {
            Self::Python => Box::new(|_, _| command("python3", ["-u", "main.py"])),
            Self::Java | Self::JavaWithLibraries => {
                let libraries = match self {
                    Self::Java => String::new(),
                    _ => maven::classpath(&JAVA_LIBRARIES),
                };
                let mut javac = command("javac", QUICK_JVM.map(|it| format!("-J{it}")));
                succeed(javac.args(["-proc:none", "-cp", &libraries, "-d", &classes]).args(files));
                jvm(format!("{classes}:{libraries}"), "Main")
            }
            Self::Kotlin => {
                let libraries = maven::classpath(&KOTLIN_LIBRARIES);
                let mut kotlinc = command("java", QUICK_JVM);
                kotlinc.args(["-cp", &maven::classpath(&[KOTLIN_COMPILER])]);
                kotlinc.args([
                    "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler",
                    "-no-stdlib",
                    "-nowarn",
                ]);
                succeed(kotlinc.args(["-cp", &libraries, "-d", &classes]).args(files));
                jvm(format!("{classes}:{libraries}"), "MainKt")
            }
            Self::Rust => build_rust(root, names),
            Self::Go => build_go(root, names),
        }
    }
}

/// Makes the command that runs the program in a package.
type Launcher = Box<dyn Fn(&str, &Program) -> Command>;

fn jvm(classpath: String, class: &'static str) -> Launcher {
    Box::new(move |package, program| {
        let mut java = command(java(&program.jdk), QUICK_JVM);
        java.args(&program.options).args(["-cp", &classpath, &format!("{package}.{class}")]);
        java
    })
}

/// The `java` of this version among those that `ci/jdks` lists, or the default for no version.
fn java(version: &str) -> PathBuf {
    if version.is_empty() {
        return "java".into();
    }
    let listed = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/jdks")).output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    let is_wanted = |home: &PathBuf| {
        let release = fs::read_to_string(home.join("release")).unwrap_or_default();
        release.contains(&format!("JAVA_VERSION=\"{version}"))
    };
    std::env::split_paths(listed.trim()).find(is_wanted).expect("ci/jdks has it").join("bin/java")
}

fn build_rust(root: &Path, names: &[String]) -> Launcher {
    let modules: String =
        names.iter().map(|it| format!("#[path = \"../{it}/mod.rs\"] mod {it};\n")).collect();
    let arms: String =
        names.iter().map(|it| format!("\"{it}\" => {it}::main().unwrap(),\n")).collect();
    let main =
        format!("fn main() {{ match &*std::env::args().nth(1).unwrap() {{ {arms} _ => {{}} }} }}");
    fs::create_dir(root.join("src")).unwrap();
    fs::write(root.join("src/main.rs"), modules + &main).unwrap();
    fs::write(root.join("Cargo.toml"), CARGO_MANIFEST).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recipes");
    succeed(command("cargo", ["build", "--quiet", "--target-dir"]).arg(&target).current_dir(root));
    Box::new(move |name, _| command(target.join("debug/recipes"), [name]))
}

fn build_go(root: &Path, names: &[String]) -> Launcher {
    let imports: String = names.iter().map(|it| format!("import \"recipes/{it}\"\n")).collect();
    let entries: String = names.iter().map(|it| format!("\"{it}\": {it}.Main,")).collect();
    let main = format!("func main() {{ map[string]func(){{{entries}}}[os.Args[1]]() }}");
    fs::write(root.join("main.go"), format!("package main\nimport \"os\"\n{imports}{main}"))
        .unwrap();
    fs::write(root.join("go.mod"), "module recipes\ngo 1.26\nrequire golang.org/x/sync v0.25.0\n")
        .unwrap();
    succeed(command("go", ["build", "-mod=mod", "-o", "recipes"]).current_dir(root));
    let program = root.join("recipes");
    Box::new(move |name, _| command(&program, [name]))
}

fn command(program: impl AsRef<Path>, arguments: impl IntoIterator<Item: AsRef<str>>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(arguments.into_iter().map(|it| it.as_ref().to_owned()));
    command
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let log = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "a recipe does not compile:\n{}",
        String::from_utf8_lossy(&log)
    );
}
