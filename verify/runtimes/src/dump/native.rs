//! Parses the backtraces of gdb, lldb and eu-stack, and the Rust symbols in them.

use std::borrow::Cow;

use poolproof_diagnose::{Frame, Layer};

use super::builder::Builder;
use super::text::PartialThread;
use super::types::{DumpFormat, Header, Thread, file_name, leading_number};
use crate::libraries::{Language, Libraries};

/// Parses a header such as `Thread 5 (Thread 0x7f (LWP 12) "name"):`, `* thread #5, name = 'name'`
/// or `TID 12:`, after any log prefix.
pub(super) fn header(line: &str) -> Option<Header> {
    let after = |label: &str| line.find(label).map(|at| (at, &line[at + label.len()..]));
    let is_gdbs = |rest: &str| {
        ["(Thread 0x", "(LWP ", "(process ", "(Thread "].iter().any(|it| rest.contains(it))
    };
    let (start, rest, name) = if let Some((start, rest)) =
        after("Thread ").filter(|it| it.1.ends_with("):") && is_gdbs(it.1))
    {
        (start, rest, rest.split('"').nth(1))
    } else if let Some((start, rest)) = after("thread #") {
        let details = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_lldbs = [", name = ", ", stop reason = ", ", queue = ", ": tid = "]
            .iter()
            .any(|it| details.starts_with(it))
            || (details.is_empty() && !line[..start].trim_end().ends_with(char::is_alphabetic));
        let start = line[..start].strip_suffix("* ").map_or(start, str::len);
        is_lldbs.then_some((
            start,
            rest,
            rest.split_once("name = '").and_then(|it| it.1.split('\'').next()),
        ))?
    } else {
        let (start, rest) = after("TID ")?;
        (start, rest.strip_suffix(':').filter(|id| id.parse::<u64>().is_ok())?, None)
    };
    let os_id = after("LWP ").and_then(|it| leading_number(it.1));
    let (name, id) = (name.unwrap_or_default().to_owned(), Some(leading_number(rest)?));
    let thread = Thread { name, id, os_id, origin: os_id, ..Thread::default() };
    Some(Header { form: DumpFormat::Native, start, thread })
}

/// Reads a frame such as `#1  0x55 in name (arguments) at file:line`, or lldb's equivalent. Returns
/// `false` if the line is not a frame of the current thread.
pub(super) fn read_line(builder: &mut Builder, open: &mut PartialThread, text: &str) -> bool {
    let text = text.trim_start_matches("* ").trim_start_matches("frame ");
    let Some(rest) =
        text.strip_prefix('#').filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    else {
        return false;
    };
    let mut rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':').trim_start();
    if rest.starts_with("0x") {
        rest = rest.split_once(' ').map_or("", |it| it.1).trim_start().trim_start_matches("in ");
    }
    // Drop the arguments, which differ between threads, so that equal frames have equal text.
    let (call, place) = rest.rsplit_once(" at ").unwrap_or((rest, ""));
    let call = call.split_once('`').filter(|it| !it.0.contains(' ')).map_or(call, |it| it.1);
    let call = call.rsplit_once(" [inlined] ").map_or(call, |it| it.1);
    open.saw_blank_line = false;
    !open.stack_ended
        && builder.frame(&mut open.thread, format!("{}\t{place}", symbol(call)).as_bytes())
}

/// Returns the function's symbol without its arguments.
fn symbol(call: &str) -> &str {
    let mut brackets = Brackets::default();
    let end = call.find(|c| brackets.is_outside(c) && matches!(c, ' ' | '('));
    &call[..end.unwrap_or(call.len())]
}

/// Tracks the nesting of `<>` and `[]` while a name is scanned.
#[derive(Default)]
struct Brackets {
    depth: usize,
    previous: char,
}

impl Brackets {
    fn is_outside(&mut self, c: char) -> bool {
        let was_outside = self.depth == 0;
        match c {
            '<' | '[' => self.depth += 1,
            '>' | ']' if self.previous != '-' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.previous = c;
        was_outside && self.depth == 0
    }
}

/// Parses a frame from the text that [`read_line`] builds: a symbol, a tab, and `path:line`. An
/// unknown symbol is named `??`.
pub(super) fn frame(libraries: &Libraries, text: &str) -> Option<Frame> {
    let (symbol, place) = text.split_once('\t')?;
    let is_unknown = matches!(symbol, "" | "-") || symbol.starts_with("___lldb_unnamed");
    let name = if is_unknown { "??".to_owned() } else { plain(&demangled(symbol)) };
    let (path, line) = place.split_once(':').unwrap_or((place, ""));
    let is_standard = path.starts_with("/rustc/") || path.starts_with("library/");
    // If the program has only line tables, an inlined Rust function has a name without a path. Any
    // other name without a path belongs to the C library.
    let is_rust = name.contains("::") || (path.ends_with(".rs") && path.contains('/'));
    let layer = match libraries.layer(Language::Rust, &name) {
        Layer::Application if is_standard || !is_rust => Layer::Runtime,
        Layer::Application if path.contains("/registry/src/") => Layer::Library,
        layer => layer,
    };
    Some(Frame {
        name,
        file: (!path.is_empty()).then(|| file_name(path)),
        line: leading_number(line),
        layer,
    })
}

/// Demangles a Rust symbol. Debuggers leave some symbols mangled, and partly demangle others as if
/// they were C++.
fn demangled(symbol: &str) -> Cow<'_, str> {
    let mangled = match symbol.contains('$') && symbol.contains("::") {
        true => format!(
            "_ZN{}E",
            symbol.split("::").map(|it| format!("{}{it}", it.len())).collect::<String>()
        ),
        false => symbol.to_owned(),
    };
    rustc_demangle::try_demangle(&mangled).map_or(symbol.into(), |it| format!("{it:#}").into())
}

/// Removes generic arguments and hashes from a name. `<Type as Trait>::f` becomes `Type::f`, or
/// `Trait::f` if the type is only a parameter such as `F`.
fn plain(name: &str) -> String {
    let outside = |text: &str| {
        let mut brackets = Brackets::default();
        text.chars().filter(|&c| brackets.is_outside(c)).collect::<String>()
    };
    let mut path = outside(name);
    if let Some(inner) = name.strip_prefix('<') {
        let mut brackets = Brackets { depth: 1, previous: '<' };
        let end =
            inner.find(|c| !brackets.is_outside(c) && brackets.depth == 0).unwrap_or(inner.len());
        let qualifier = outside(&inner[..end]);
        let owner = qualifier.split([' ', '&', '*', '(', ')']).find(|word| word.contains("::"));
        path.insert_str(0, owner.unwrap_or_default());
    }
    let is_hash = |part: &str| {
        part.len() == 17
            && part.starts_with('h')
            && part.bytes().skip(1).all(|it| it.is_ascii_hexdigit())
    };
    let parts = path.split('@').next().unwrap_or_default().split("::");
    parts.filter(|part| !part.is_empty() && !is_hash(part)).collect::<Vec<_>>().join("::")
}
