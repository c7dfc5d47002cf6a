//! Formats results as text for a terminal.

use anstyle::{AnsiColor, Style};
use poolproof_trace::explanation::parts;
use poolproof_trace::{paragraph, printable};

use super::summary::{Answer, Summary};

/// Formats the whole report, with ANSI styles.
pub fn report(summary: &Summary) -> String {
    let is_uncertain = summary.rests_on_guess && summary.answer == Answer::Deadlock;
    let qualifier = if is_uncertain { "POSSIBLE " } else { "" };
    let mut text = qualified_opening(qualifier, summary.answer, &summary.headline, &summary.notes);
    let sections = summary.sections.iter().map(|(title, sentences)| {
        let items = sentences.iter().map(|sentence| paragraph("  - ", "    ", sentence));
        ((*title).to_owned(), items.collect())
    });
    for (title, body) in summary.trace.into_iter().flat_map(parts).chain(sections) {
        text += &(heading(&title) + &body);
    }
    text
}

/// Formats the opening of a report: the answer, the rest of its line, and the notes under it.
pub(super) fn opening(answer: Answer, headline: &str, notes: &[String]) -> String {
    qualified_opening("", answer, headline, notes)
}

fn qualified_opening(qualifier: &str, answer: Answer, headline: &str, notes: &[String]) -> String {
    let colour = match answer {
        Answer::Safe => AnsiColor::Green,
        Answer::Deadlock => AnsiColor::Red,
        Answer::Unknown => AnsiColor::Yellow,
    };
    let style = colour.on_default().bold();
    let answer = format!("{style}{qualifier}{}{style:#} ", answer.name().to_uppercase());
    let mut text = paragraph(&answer, "  ", headline);
    text.extend(notes.iter().map(|note| paragraph("", "  ", note)));
    text
}

pub(super) fn heading(title: &str) -> String {
    let bold = Style::new().bold();
    format!("\n{bold}{title}{bold:#}\n")
}

/// Quotes `text` so that a shell reads it as one word.
pub fn shell_word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).expect("printable text has no NUL").into_owned()
}
