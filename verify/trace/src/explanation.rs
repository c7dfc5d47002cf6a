//! A deadlock explained on one screen.

use crate::layout::paragraph;
use crate::prose::counted;
use crate::wait_graph::WaitGraph;
use crate::words::Words;
use crate::{Trace, cycle, folded, stuck, timeline};

// The entries that each part of an explanation may take, so that the whole fits a screen.
const MOST_GROUPS: usize = 6;
const MOST_LINKS: usize = 6;
const MOST_FOLDED: usize = 9;
const MOST_COLUMNS: usize = 6;
const MOST_TIMELINE_LINES: usize = 24;

/// The cause of a deadlock that has no cycle.
pub const NO_CYCLE: &str = "A dropped task never ends, so a wait for it lasts for ever.";

/// A deadlock of any size on one screen, without styles: who is stuck on what, the cycle, and
/// the way there.
pub fn explanation(trace: &Trace) -> String {
    parts(trace).map(|(title, body)| format!("{title}\n{body}")).join("\n")
}

/// The titles and bodies of an explanation.
pub fn parts(trace: &Trace) -> [(String, String); 3] {
    let (words, graph) = (Words::new(trace), WaitGraph::new(&trace.stuck));
    let groups = stuck::grouped(&words, &graph, MOST_GROUPS);
    let groups = groups.iter().map(|sentence| paragraph("  ", "    ", sentence)).collect();
    [("Who is stuck".to_owned(), groups), cause(&words, &graph), schedule(&words, trace)]
}

fn cause(words: &Words, graph: &WaitGraph) -> (String, String) {
    let Some(links) = cycle::shortest(graph) else {
        return ("The cause".to_owned(), paragraph("  ", "  ", NO_CYCLE));
    };
    let mut sentences: Vec<_> = links.iter().map(|&it| cycle::sentence(words, graph, it)).collect();
    if links.len() > MOST_LINKS {
        let skipped = MOST_LINKS - 2..links.len() - 1;
        sentences.splice(skipped.clone(), [format!("... {} more links", skipped.len())]);
    }
    let line = |(index, sentence): (usize, &String)| match index {
        0 => paragraph("  .-> ", "  |     ", sentence),
        _ if index + 1 == sentences.len() => paragraph("  '-- ", "        ", sentence),
        _ => paragraph("  |   ", "  |     ", sentence),
    };
    ("The cycle".to_owned(), sentences.iter().enumerate().map(line).collect())
}

/// A title, and the timeline if it fits or else the folded steps.
pub fn schedule(words: &Words, trace: &Trace) -> (String, String) {
    let title = format!("How it gets there, in {}", counted(trace.steps.len() as u64, "step"));
    if trace.steps.len() < MOST_TIMELINE_LINES && timeline::threads(trace).len() <= MOST_COLUMNS {
        let table = timeline::timeline(trace);
        if table.lines().count() <= MOST_TIMELINE_LINES {
            return (title, table);
        }
    }
    (title, folded::folded(words, trace, MOST_FOLDED))
}
