//! A result as one self-contained web page.

mod diagram;
mod player;

use minijinja::{AutoEscape, Environment, context};

use super::summary::Summary;
use poolproof_check::scenario::Scenario;
use poolproof_trace::printable;
use poolproof_trace::wait_graph::WaitGraph;
use poolproof_trace::words::Words;
use poolproof_trace::{cycle, explanation};

/// The longest schedule that can be stepped through; a longer one would swamp a browser.
pub const MOST_STEPS: usize = 250_000;

/// Whether a file that starts with this text is a page that poolproof wrote.
pub fn is_page(start: &str) -> bool {
    start.starts_with("<!doctype html>") && start.contains("<p class=\"quiet\">poolproof ")
}

/// The page for a result. `title` names the scenario, and `source` is the text of its file.
pub fn page(title: &str, source: &str, scenario: &Scenario, summary: &Summary) -> String {
    let deadlock = summary.trace.map(|trace| {
        let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
        let cycle = cycle::shortest(&graph).unwrap_or_default();
        let links = cycle.iter().map(|&link| printable(&cycle::sentence(&words, &graph, link)));
        let (schedule_title, schedule) = explanation::schedule(&words, trace);
        let is_playable = trace.steps.len() <= MOST_STEPS;
        context! {
            diagram => diagram::draw(&words, &graph, &trace.stuck, &cycle),
            cycle => links.collect::<Vec<_>>(),
            no_cycle => explanation::NO_CYCLE,
            schedule_title,
            schedule,
            player => is_playable.then(|| player::data(&words, scenario, trace)),
        }
    });
    let lines = |sentences: &[String]| sentences.iter().map(|it| printable(it)).collect::<Vec<_>>();
    let sections = summary.sections.iter().map(|(title, sentences)| (title, lines(sentences)));
    let values = context! {
        title => printable(title),
        source,
        answer => summary.answer.name(),
        headline => printable(&summary.headline),
        notes => lines(&summary.notes),
        sections => sections.collect::<Vec<_>>(),
        deadlock,
        most_steps => MOST_STEPS,
        version => env!("CARGO_PKG_VERSION"),
        style => include_str!("page.css"),
        script => include_str!("page.js"),
    };
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.render_str(include_str!("page.html"), values).expect("the template is valid")
}
