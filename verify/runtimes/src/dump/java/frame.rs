//! Parses a Java frame, in the formats of JVMs, loggers, debuggers and profilers.

use poolproof_diagnose::Frame;

use super::super::types::leading_number;
use super::STATE;
use crate::libraries::Libraries;

/// If the line looks like a frame, returns the frame without its leading `at`, dash or `[1]`.
pub(super) fn frame_text(text: &str) -> Option<&str> {
    if let Some(frame) = text.strip_prefix("at ") {
        return split(frame.trim_ascii_start()).map(|_| frame.trim_ascii_start());
    }
    // Reject lines about locks early, because they are the most common lines that are not frames.
    if ["- <", "- locked ", "- parking ", "- waiting ", "- None"]
        .iter()
        .any(|it| text.starts_with(it))
    {
        return None;
    }
    let numbered = || Some(text.strip_prefix('[')?.split_once("] ").filter(|it| it.0.len() < 5)?.1);
    let frame = text.strip_prefix("- ").or_else(numbered).unwrap_or(text);
    // Without `at`, a frame must also have a source position. Otherwise a log line that starts with
    // a method's name would look like a frame.
    let has_place = |(_, rest): (&str, &str)| {
        rest.ends_with([')', ']'])
            || rest.contains("line")
            || rest.rsplit(' ').next().is_some_and(|it| it.contains(".java"))
    };
    (split(frame).is_some_and(has_place) || from_debugger(frame).is_some()).then_some(frame)
}

/// Returns the offset at which a frame or a thread's state starts, in a line that may have a log
/// prefix.
pub fn find_stack(line: &str) -> Option<usize> {
    let text = line.trim_ascii_start();
    if frame_text(text).is_some() {
        return Some(line.len() - text.len());
    }
    line.find(STATE).or_else(|| {
        let (before, _) = line[..line.rfind('(')?].rsplit_once([' ', '\t'])?;
        let start =
            before.strip_suffix("at").filter(|it| !it.ends_with(char::is_alphabetic)).map(str::len);
        // After a log prefix, a frame without `at` must be indented.
        let start = start.or(before.ends_with([' ', '\t']).then_some(before.len() + 1))?;
        frame_text(&line[start..]).map(|_| start)
    })
}

/// Returns whether this frame is normally the outermost frame of a thread.
pub fn is_bottom(frame: &Frame) -> bool {
    frame.name.ends_with("Thread.run") || frame.method() == "main"
}

/// Parses `loader/module/package.Class.method(module/File.java:12)`. The line number may instead
/// follow as `line=12` or `line: 12`.
pub fn frame(libraries: &Libraries, text: &str) -> Option<Frame> {
    let Some((name, rest)) = split(text) else {
        let (package, class, method, line) = from_debugger(text)?;
        return Some(libraries.frame(
            &format!("{package}.{class}.{method}"),
            None,
            line.parse().ok(),
        ));
    };
    // Remove the loader and the module, but not the slash inside the name of a hidden class.
    let hidden = name.find("$$Lambda").or_else(|| name.find("/0x")).unwrap_or(name.len());
    let name = &name[name[..hidden].rfind('/').map_or(0, |slash| slash + 1)..];
    // Eclipse writes `FutureTask<V>.get`.
    let generic =
        name.split_once('<').zip(name.rsplit_once(">.")).filter(|it| !it.0.0.ends_with('.'));
    let name =
        generic.map_or(name.to_owned(), |((class, _), (_, method))| format!("{class}.{method}"));

    let is_source = |word: &&str| {
        let extension = word.split(':').next().and_then(|file| file.rsplit_once('.'));
        extension.is_some_and(|it| {
            ["java", "kt", "kts", "scala", "groovy", "clj", "cljc", "rb", "jsp"].contains(&it.1)
        })
    };
    let source = rest.split(['(', ')', ' ', '/']).find(is_source);
    let (file, line) = source.map(|it| it.split_once(':').unwrap_or((it, ""))).unzip();
    let labelled = || rest.split_once("line")?.1.get(1..).map(str::trim_start);
    let line = line.and_then(leading_number).or_else(|| leading_number(labelled()?));
    Some(libraries.frame(&name, file.map(str::to_owned), line))
}

/// Splits a frame into the method's full name and the rest.
fn split(text: &str) -> Option<(&str, &str)> {
    let is_in_name = |byte: u8| matches!(byte, b'+'..=b'9' | b'@'..=b'Z' | b'a'..=b'z' | b'_' | b'$' | b'<' | b'>' | 0x80..);
    let (name, rest) = text.split_at(text.bytes().position(|byte| !is_in_name(byte))?);
    let is_call = rest.starts_with('(')
        || rest.starts_with(" line:")
        || (rest.starts_with(" (") && rest.ends_with(')'));
    let (class, method) = name.rsplit_once('.')?;
    let is_method = method.starts_with(|c: char| !c.is_ascii_digit()) && !class.is_empty();
    (is_call && is_method).then_some((name, rest))
}

/// Parses IntelliJ's format, `get:190, FutureTask (java.util.concurrent)`, into the package, the
/// class, the method and the line.
fn from_debugger(text: &str) -> Option<(&str, &str, &str, &str)> {
    let (rest, package) = text.strip_suffix(')')?.split_once(" (")?;
    let ((method, line), class) =
        rest.split_once(", ").and_then(|it| Some((it.0.split_once(':')?, it.1)))?;
    let is_whole =
        line.parse::<i32>().is_ok() && ![package, class, method].iter().any(|it| it.contains(' '));
    is_whole.then_some((package, class, method, line))
}
