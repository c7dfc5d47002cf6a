//! Results as text for a terminal.

use anstyle::{AnsiColor, Style};
use poolproof_trace::explanation::parts;
use poolproof_trace::{paragraph, printable};

use super::summary::{Answer, Summary};

/// The whole report, with ANSI styles.
pub fn report(summary: &Summary) -> String {
    let colour = match summary.answer {
        Answer::Safe => AnsiColor::Green,
        Answer::Deadlock => AnsiColor::Red,
        Answer::Unknown => AnsiColor::Yellow,
    };
    let (style, bold) = (colour.on_default().bold(), Style::new().bold());
    let answer = format!("{style}{}{style:#} ", summary.answer.name().to_uppercase());
    let mut text = paragraph(&answer, "  ", &summary.headline);
    text.extend(summary.notes.iter().map(|note| paragraph("", "  ", note)));
    let sections = summary.sections.iter().map(|(title, sentences)| {
        let items = sentences.iter().map(|sentence| paragraph("  - ", "    ", sentence));
        ((*title).to_owned(), items.collect())
    });
    for (title, body) in summary.trace.into_iter().flat_map(parts).chain(sections) {
        text += &format!("\n{bold}{title}{bold:#}\n{body}");
    }
    text
}

/// `text` as one word of a shell's command line.
pub fn shell_word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).expect("printable text has no NUL").into_owned()
}
