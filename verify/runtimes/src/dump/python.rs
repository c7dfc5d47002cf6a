//! Parses the dumps of py-spy and faulthandler.

use poolproof_diagnose::{Frame, Layer};

use super::types::{DumpFormat, Header, Thread, file_name, hex};
use crate::libraries::{Language, Libraries};

/// Parses a header such as `Thread 12 (idle): "name"` or
/// `Thread 0x7f [name] (most recent call first):`, after any log prefix.
pub(super) fn header(line: &str) -> Option<Header> {
    let (start, label) =
        ["Thread ", "Current thread "].iter().find_map(|it| Some((line.find(it)?, it)))?;
    let (id, rest) = line[start + label.len()..].split_once(' ')?;
    let id = if id.starts_with("0x") { hex(id) } else { id.parse().ok() }?;
    let name = if let Some(name) = rest.strip_suffix("(most recent call first):") {
        name.trim().trim_start_matches('[').trim_end_matches(']')
    } else {
        let (status, name) = rest.strip_prefix('(')?.split_once(')')?;
        (status.starts_with("idle") || status.starts_with("active")).then_some(())?;
        name.trim_start_matches([':', ' ']).trim_matches('"')
    };
    let thread = Thread { name: name.to_owned(), id: Some(id), ..Thread::default() };
    Some(Header { form: DumpFormat::Python, start, thread })
}

/// Parses `File "/app/h.py", line 5 in total` or `Class.total (h.py:5)`. Both give the name
/// `h.total`.
pub(super) fn frame(libraries: &Libraries, text: &str) -> Option<Frame> {
    let (path, line, function) = match text.strip_prefix("File \"") {
        Some(rest) => {
            let (path, rest) = rest.rsplit_once("\", line ")?;
            rest.split_once(" in ").map(|(line, function)| (path, line, function))?
        }
        None => {
            let (function, place) = text.strip_suffix(')')?.split_once(" (")?;
            let (path, line) = place.rsplit_once(':').filter(|_| !function.contains(' '))?;
            (path, line, function.rsplit('.').next()?)
        }
    };
    // An exception's traceback has a comma after the line number, so its frames fail to parse here,
    // as intended.
    let line = if line == "???" { None } else { Some(line.parse().ok()?) };
    let path = path.replace('\\', "/");
    let package = path.rsplit_once("-packages/").map(|it| it.1);
    let versioned = || Some(path.rsplit_once("/python3")?.1.split_once('/')?.1);
    let standard = package
        .is_none()
        .then(|| versioned().or(path.rsplit_once("/Lib/").map(|it| it.1)))
        .flatten();
    let is_absolute = path.starts_with('/') || path.contains(":/");
    let own = if is_absolute { file_name(&path) } else { path.clone() };
    let module = package.or(standard).unwrap_or(&own).trim_end_matches(".py").replace('/', ".");
    let name = format!("{module}.{function}");
    let is_standard = standard.is_some() || path.starts_with("<frozen");
    let layer = if is_standard { Layer::Runtime } else { libraries.layer(Language::Python, &name) };
    Some(Frame { name, file: Some(file_name(&path)), line, layer })
}
