//! A stack frame.

use std::fmt;

/// A method, and a place in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// `package.Class.method`, without a module or a class loader.
    pub name: String,
    /// The source file, if known.
    pub file: Option<String>,
    /// The line, if known.
    pub line: Option<u32>,
}

impl Frame {
    /// Reads `loader/module/package.Class.method(module/File.java:12)`; only the name is needed.
    pub(crate) fn parse(text: &str) -> Self {
        let (name, source) = text.split_once('(').unwrap_or((text, ""));
        // The name of a hidden class has a slash of its own.
        let hidden = name.find("$$Lambda").or_else(|| name.find("/0x")).unwrap_or(name.len());
        let name = &name[name[..hidden].rfind('/').map_or(0, |slash| slash + 1)..];
        let source = source
            .split(['(', ')'])
            .next()
            .and_then(|it| it.rsplit('/').next())
            .unwrap_or_default();
        let (file, line) = source.split_once(':').unwrap_or((source, ""));
        Self {
            name: name.to_owned(),
            file: file.contains('.').then(|| file.to_owned()),
            line: line.parse().ok(),
        }
    }

    /// `package.Class`.
    pub fn class(&self) -> &str {
        self.name.rsplit_once('.').map_or("", |(class, _)| class)
    }

    /// The method's own name.
    pub fn method(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}({file}:{line})", self.name),
            (Some(file), None) => write!(f, "{}({file})", self.name),
            (None, _) => f.write_str(&self.name),
        }
    }
}
