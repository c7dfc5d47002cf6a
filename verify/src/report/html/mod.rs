//! Renders a result as one self-contained web page.
//!
//! A command adds sections to a [`Page`], and the template `page.html` renders them, with `markup`
//! escaping all text. For a deadlock, `deadlock` and `diagram` draw the wait-for graph. `movements`
//! and `player` turn the trace into data for the *player*, the part of the page (`page.js`) that
//! steps through the schedule.

mod deadlock;
mod diagram;
mod markup;
mod movements;
mod player;

use minijinja::{AutoEscape, Environment, Value, context};
use serde::Serialize;

use super::advice::{AdviceReport, Entry};
use super::summary::{Answer, Summary};
use diagram::Diagram;
pub use diagram::{Edge, Node};
use poolproof_check::scenario::Scenario;
use poolproof_trace::{Trace, Words, explanation, printable};

/// Returns whether a file that starts with this text is a page that poolproof wrote.
pub fn is_page(start: &str) -> bool {
    start.starts_with("<!doctype html>") && start.contains("<p class=\"quiet\">poolproof ")
}

/// A web page, built by appending sections. All text is escaped. In the headline, notes, lists and
/// boxes, text between backticks is formatted as code; see [`Page::quotes`] for the exception.
#[derive(Serialize)]
pub struct Page {
    subject: String,
    answer: &'static str,
    badge: String,
    headline: String,
    notes: Vec<String>,
    sections: Vec<(String, Vec<Block>)>,
    has_literal_backticks: bool,
}

/// A part of a section. `page.html` matches on the names of these variants.
#[derive(Serialize)]
#[serde(tag = "type", content = "content")]
enum Block {
    Heading(&'static str),
    Paragraph(String),
    List(Vec<String>),
    Cycle(Vec<String>),
    Code(String),
    /// Text that is laid out in columns, and so must not wrap.
    Columns(String),
    Fixes(Vec<Entry>),
    Graph(Diagram),
    Player(String),
}

impl Page {
    /// Creates a page about `subject`. The page opens with `badge`, in the colour of `answer`.
    pub fn new(
        subject: impl AsRef<str>,
        answer: Answer,
        badge: impl AsRef<str>,
        headline: impl AsRef<str>,
    ) -> Self {
        Self {
            subject: printable(subject.as_ref()),
            answer: answer.name(),
            badge: printable(badge.as_ref()),
            headline: printable(headline.as_ref()),
            notes: Vec::new(),
            sections: Vec::new(),
            has_literal_backticks: false,
        }
    }

    /// Creates the page for a verdict or a limit, including the fixes for its deadlock. The page
    /// gets a player if the player's data fits in `memory` bytes.
    pub fn of_summary(
        subject: &str,
        scenario: &Scenario,
        summary: &Summary,
        outlook: Option<&AdviceReport>,
        memory: usize,
    ) -> Self {
        let is_uncertain = summary.rests_on_guess && summary.answer == Answer::Deadlock;
        let qualifier = if is_uncertain { "POSSIBLE " } else { "" };
        let badge = format!("{qualifier}{}", summary.answer.name().to_uppercase());
        let mut page = Self::new(subject, summary.answer, badge, &summary.headline);
        page.quotes(&scenario.to_string());
        summary.notes.iter().for_each(|note| page.note(note));
        if let Some(fix) = outlook.and_then(|it| it.advice.fixes.first()) {
            page.note(format!("Best fix: {}. The other fixes are under “What to do”.", fix.title));
        }
        if let Some(trace) = summary.trace {
            page.deadlock(trace);
            outlook.into_iter().for_each(|outlook| page.fixes(outlook));
            page.schedule(scenario, trace, memory);
        }
        summary.sections.iter().for_each(|(title, sentences)| page.list(title, sentences));
        page
    }

    /// Declares that the page's sentences may quote from `text`, which the user wrote. A backtick
    /// in a user's name is indistinguishable from markup, so if `text` contains a backtick, the
    /// page formats nothing as code.
    pub fn quotes(&mut self, text: &str) {
        self.has_literal_backticks |= text.contains('`');
    }

    /// Adds a sentence under the headline.
    pub fn note(&mut self, sentence: impl AsRef<str>) {
        self.notes.push(printable(sentence.as_ref()));
    }

    /// Adds a section with a list of sentences. Does nothing if there are no sentences.
    pub fn list(&mut self, title: &str, sentences: impl IntoIterator<Item: AsRef<str>>) {
        let lines: Vec<_> = sentences.into_iter().map(|it| printable(it.as_ref())).collect();
        if !lines.is_empty() {
            self.section(title, vec![Block::List(lines)]);
        }
    }

    /// Adds a section of preformatted text.
    pub fn code(&mut self, title: &str, text: impl Into<String>) {
        self.section(title, vec![Block::Code(text.into())]);
    }

    /// Adds a wait-for graph, in which some waits may be guesses.
    pub fn wait_graph(&mut self, title: &str, nodes: &[Node], edges: &[Edge]) {
        self.section(title, vec![Block::Graph(diagram::draw(nodes, edges))]);
    }

    /// Adds the cycle and the wait-for graph of a stuck state.
    pub fn deadlock(&mut self, trace: &Trace) {
        let (cycle, diagram) = deadlock::draw(trace);
        let cause = match cycle.is_empty() {
            true => Block::Paragraph(printable(&explanation::dead_ends(&Words::new(trace), trace))),
            false => Block::Cycle(cycle),
        };
        let remarks = explanation::remarks(trace);
        let remarks = remarks.iter().map(|remark| Block::Paragraph(printable(remark)));
        self.section("The cause", [cause].into_iter().chain(remarks).collect());
        self.section("Who waits for what", vec![Block::Graph(diagram)]);
    }

    /// Adds every fix, followed by the changes that were tried and do not work.
    pub fn fixes(&mut self, outlook: &AdviceReport) {
        self.fixes_titled("What to do", outlook);
    }

    /// Like [`fixes`](Self::fixes), but with a custom section title.
    pub fn fixes_titled(&mut self, title: &str, outlook: &AdviceReport) {
        self.quotes(&outlook.scenario.to_string());
        let mut blocks = Vec::new();
        for (title, entries) in outlook.groups() {
            blocks.extend([Block::Heading(title), Block::Fixes(entries)]);
        }
        for (title, lines) in outlook.non_fixes() {
            let lines = lines.iter().map(|line| printable(line)).collect();
            blocks.extend([Block::Heading(title), Block::List(lines)]);
        }
        blocks.extend(outlook.remarks().iter().map(|it| Block::Paragraph(printable(it))));
        self.section(title, blocks);
    }

    /// Renders the page.
    pub fn render(&self) -> String {
        self.render_with("{% extends 'page.html' %}", context! {})
    }

    /// Renders the page with a template that extends `page.html` and can use `values`.
    ///
    /// The template can override the blocks `main` and `style`. In `main`, `super()` renders the
    /// sections that were added. Three filters escape text: `verbatim` only escapes, `sentence`
    /// also keeps dotted names on one line, and `prose` also formats text in backticks as code.
    pub fn render_with(&self, template: &str, values: impl Serialize) -> String {
        let values = context! {
            version => env!("CARGO_PKG_VERSION"),
            style => include_str!("page.css"),
            script => include_str!("page.js"),
            ..context! { ..Value::from_serialize(self), ..Value::from_serialize(values) }
        };
        let mut templates = Environment::new();
        templates.set_auto_escape_callback(|_| AutoEscape::Html);
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        let prose = if self.has_literal_backticks { markup::sentence } else { markup::prose };
        type Filter = fn(&str) -> String;
        let filters: [(_, Filter); 3] =
            [("verbatim", markup::verbatim), ("sentence", markup::sentence), ("prose", prose)];
        for (name, filter) in filters {
            templates.add_filter(name, move |text: &str| Value::from_safe_string(filter(text)));
        }
        templates.add_template("page.html", include_str!("page.html")).expect("page.html is valid");
        templates.render_str(template, values).expect("the template is valid")
    }

    fn schedule(&mut self, scenario: &Scenario, trace: &Trace, memory: usize) {
        let words = Words::new(trace);
        let (title, steps) = explanation::schedule(&words, trace);
        let too_long = "This schedule is too long to step through here. `--json` lists every step.";
        let player = player::data(&words, scenario, trace, memory)
            .map_or_else(|| Block::Paragraph(too_long.to_owned()), Block::Player);
        self.section(&title, vec![Block::Columns(steps), player]);
    }

    fn section(&mut self, title: &str, blocks: Vec<Block>) {
        self.sections.push((printable(title), blocks));
    }
}
