//! Reads the options that a running JVM was started with. They come from its environment, its
//! command line, and the files that those two name.

use std::fs::File;
use std::io::Read;

use super::Process;

/// How deeply files of options may name further files.
const MOST_NESTED: usize = 3;
/// The most bytes that are read from one file of options.
const MOST_BYTES: u64 = 1 << 20;

/// All the options, in the order in which HotSpot applies them. The list also contains the
/// program's own arguments.
pub(super) struct Options(Vec<String>);

impl Options {
    pub fn of(process: &Process) -> std::io::Result<Self> {
        let (environment, arguments) = (process.read("environ")?, process.read("cmdline")?);
        let variable = |name: &str| {
            let value = environment.split('\0').find_map(|it| it.strip_prefix(name));
            words(value.unwrap_or_default())
        };
        let mut options = Self(Vec::new());
        let given = (variable("JAVA_TOOL_OPTIONS=").chain(variable("JDK_JAVA_OPTIONS=")))
            .chain(arguments.split('\0'))
            .chain(variable("_JAVA_OPTIONS="));
        given.for_each(|option| options.add(process, option, 0));
        Ok(options)
    }

    fn add(&mut self, process: &Process, option: &str, depth: usize) {
        self.0.push(option.to_owned());
        for (start, prefix) in [("@", ""), ("-XX:VMOptionsFile=", ""), ("-XX:Flags=", "-XX:")] {
            let Some(path) = option.strip_prefix(start).filter(|_| depth < MOST_NESTED) else {
                continue;
            };
            // Opening anything but a regular file could block, or take the JVM's input.
            let path = process.resolve(path);
            let mut bytes = Vec::new();
            if path.is_file() {
                _ = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
            }
            let text = String::from_utf8_lossy(&bytes);
            for word in text.lines().filter(|line| !line.starts_with('#')).flat_map(words) {
                self.add(process, &format!("{prefix}{word}"), depth + 1);
            }
        }
    }

    /// Whether the last `-XX:+NAME` or `-XX:-NAME` turns the flag on.
    pub fn is_on(&self, flag: &str) -> bool {
        let signs = self.0.iter().filter_map(|it| it.strip_prefix("-XX:")?.strip_suffix(flag));
        signs.rev().find(|sign| matches!(*sign, "+" | "-")) == Some("+")
    }

    pub fn contains(&self, option: &str) -> bool {
        self.0.iter().any(|it| it == option)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|word| word.trim_matches(['"', '\'']))
}
