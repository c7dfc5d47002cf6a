//! One frame of a call stack.

use std::fmt;

/// A function, and a position in its source code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    /// The function's full name, such as `package.Class.method` or `crate::module::function`.
    pub name: String,
    /// The source file, if known.
    pub file: Option<String>,
    /// The line, if known.
    pub line: Option<u32>,
    /// Who owns the function's code.
    pub layer: Layer,
}

/// Who owns a frame's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    /// The application, or a library that is not in the table of libraries.
    #[default]
    Application,
    /// A library in the table of libraries.
    Library,
    /// The standard library or the operating system.
    Runtime,
    /// A proxy or another piece of generated code, which has no source line to report.
    Generated,
}

impl Frame {
    /// Returns the class, type or module that contains the function, with its package.
    pub fn class(&self) -> &str {
        split_last(&self.name).0
    }

    /// Returns the function's name without its class.
    pub fn method(&self) -> &str {
        split_last(&self.name).1
    }

    /// Returns the class without its package, its outer classes, or the number of an anonymous
    /// class.
    pub fn simple_class(&self) -> &str {
        let class = self.class().split("$$").next().unwrap_or_default();
        let is_name = |part: &&str| part.starts_with(|c: char| !c.is_ascii_digit());
        class.rsplit(['.', ':', '/', '$']).find(is_name).unwrap_or(class)
    }

    /// Whether the function is a lambda or a closure.
    pub fn is_lambda(&self) -> bool {
        self.method().contains("lambda$") || is_closure(self.method())
    }

    /// The function's name, or for a lambda the name of the function that it is written in.
    pub fn enclosing_method(&self) -> &str {
        self.enclosing().1
    }

    /// Returns the outermost class that contains the function, together with
    /// [`enclosing_method`](Self::enclosing_method).
    pub fn enclosing(&self) -> (&str, &str) {
        let (mut class, mut method) = split_last(&self.name);
        while is_closure(method) && !class.is_empty() {
            (class, method) = split_last(class);
        }
        (before_dollar(class), before_dollar(method.trim_start_matches("lambda$")))
    }
}

/// Returns a class name without its package.
pub fn without_package(class: &str) -> &str {
    class.rsplit(['.', ':', '/']).next().unwrap_or(class)
}

fn split_last(name: &str) -> (&str, &str) {
    let (class, method) = name.rsplit_once(['.', ':']).unwrap_or(("", name));
    (class.trim_end_matches(':'), method)
}

fn before_dollar(name: &str) -> &str {
    name.split('$').next().unwrap_or(name)
}

/// Returns whether a segment of a name denotes a closure, as `{{closure}}`, `{closure#0}`, `func1`,
/// `1` and `<lambda>` do.
fn is_closure(segment: &str) -> bool {
    let number = segment.strip_prefix("func").unwrap_or(segment);
    let is_numbered = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    is_numbered || segment.starts_with('{') || segment == "<lambda>"
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}({file}:{line})", self.name),
            (Some(file), None) => write!(f, "{}({file})", self.name),
            (None, Some(line)) => write!(f, "{}(line {line})", self.name),
            (None, None) => f.write_str(&self.name),
        }
    }
}
