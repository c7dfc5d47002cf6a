//! Renders a diagnosis as a web page, with its wait-for graph and its stacks.

use std::path::Path;

use poolproof_diagnose::{Diagnosis, EdgeReason, Finding, Layer, Role, SharedStack, Verdict};
use poolproof_trace::printable;
use poolproof_verify::report::Answer;
use poolproof_verify::report::html::{Edge, Node, Page};
use serde::Serialize;

use super::report::{FIXES, Report};
use super::words::{self, name};

/// The maximum number of boxes in the wait-for graph.
const MAX_NODES: usize = 24;
/// The maximum number of stacks that are shown for the causes, and again for the victims.
const MAX_STACKS: usize = 100;

#[derive(Serialize)]
struct StackSection {
    title: &'static str,
    is_open: bool,
    stacks: Vec<ShownStack>,
    omitted: usize,
}

#[derive(Serialize)]
struct ShownStack {
    title: String,
    /// Each line of the stack, with the kind that selects its style in `page.html`.
    lines: Vec<(&'static str, String)>,
}

impl Report<'_> {
    /// Builds the page without its stacks. The caller can add sections before calling
    /// [`render`](Self::render).
    pub fn page(&self) -> Page {
        let verdict = self.diagnosis.verdict;
        // The verdict `none` is not shown in green, because green would suggest "safe".
        let answer = if verdict == Verdict::Deadlock { Answer::Deadlock } else { Answer::Unknown };
        let subject = Path::new(&self.sentences.subject).file_name().unwrap_or_default();
        let mut page = Page::new(
            subject.to_string_lossy(),
            answer,
            verdict.name().to_uppercase(),
            &self.sentences.headline,
        );
        self.sections().iter().for_each(|(title, sentences)| page.list(title, *sentences));
        if self.diagnosis.in_role(Role::Cause).next().is_some() {
            let (nodes, edges) = graph(&self.diagnosis);
            page.wait_graph("Who waits for what", &nodes, &edges);
        }
        self.outlook.iter().for_each(|outlook| page.fixes_titled(FIXES, outlook));
        page
    }

    /// Appends the stacks to `page` and renders it.
    pub fn render(&self, page: &Page) -> String {
        let section = |title, role| {
            let findings = self.diagnosis.in_role(role);
            let mut stacks =
                findings.flat_map(|finding| finding.stacks.iter().map(move |it| (finding, it)));
            let shown =
                stacks.by_ref().take(MAX_STACKS).map(|(finding, it)| stack(finding, it)).collect();
            StackSection {
                title,
                is_open: role == Role::Cause,
                stacks: shown,
                omitted: stacks.count(),
            }
        };
        let stack_sections = [
            section("The stacks of the cause", Role::Cause),
            section("The stacks of the victims", Role::Victim),
        ];
        page.render_with(include_str!("page.html"), minijinja::context! { stack_sections })
    }
}

/// Formats a stack as jstack does, with a line for each lock after the frame that uses the lock.
fn stack(finding: &Finding, stack: &SharedStack) -> ShownStack {
    let mut lines = Vec::new();
    for (index, frame) in stack.frames.iter().enumerate() {
        lines.push((
            if frame.layer == Layer::Application { "own" } else { "other" },
            format!("at {frame}"),
        ));
        if let (0, Some(holder)) = (index, &stack.holder) {
            let lock = stack
                .waits_on
                .as_ref()
                .map_or(words::awaited(finding.wait).to_owned(), words::lock);
            lines.push(("lock", format!("- waits for {lock}, held by {holder}")));
        }
        let held =
            stack.holds.iter().filter(|it| it.depth.clamp(1, stack.frames.len()) == index + 1);
        lines.extend(held.map(|it| ("lock", format!("- holds {}", words::lock(&it.lock)))));
    }
    let others =
        if stack.count > 1 { format!(" and {} more", stack.count - 1) } else { String::new() };
    let place = finding
        .waits_in
        .as_ref()
        .map(|it| format!(", in {}", words::short(it)))
        .unwrap_or_default();
    lines.iter_mut().for_each(|(_, text)| *text = printable(text));
    ShownStack { title: printable(&format!("{}{others}{place}", name(&stack.thread))), lines }
}

/// Builds the wait-for graph. Each finding gets one box, except that a cycle of locks gets one box
/// for each distinct stack.
fn graph(diagnosis: &Diagnosis) -> (Vec<Node>, Vec<Edge>) {
    let mut boxes: Vec<(usize, &Finding, Option<&SharedStack>)> = Vec::new();
    for (index, finding) in diagnosis.findings.iter().enumerate() {
        match finding.role == Role::Cause && finding.reason == EdgeReason::Holder {
            true => boxes.extend(finding.stacks.iter().map(|it| (index, finding, Some(it)))),
            false => boxes.push((index, finding, None)),
        }
    }
    boxes.truncate(MAX_NODES);
    let mut nodes: Vec<_> = boxes.iter().map(|&(_, finding, stack)| node(finding, stack)).collect();

    // If several pools are starved, a dump does not show which pool has queued the task that a
    // worker waits for. One extra box then stands for that task.
    let guesses_pool = |it: &Finding| {
        it.role == Role::Cause && it.reason == EdgeReason::Pool && it.target == it.group
    };
    let starved: Vec<_> = boxes.iter().enumerate().filter(|(_, it)| guesses_pool(it.1)).collect();
    let any_pool =
        starved.iter().any(|(_, it)| it.1.group != starved[0].1.1.group).then_some(nodes.len());
    let mut edges = Vec::new();
    if let Some(from) = any_pool {
        let (title, detail) = (
            "A task that is queued in one of these pools".to_owned(),
            "The dump does not show which pool.".to_owned(),
        );
        nodes.push(Node { title, detail, is_resource: true, in_cycle: true });
        edges.extend(starved.iter().map(|&(to, _)| Edge { from, to, is_guess: true }));
    }
    for (from, &(_, finding, stack)) in boxes.iter().enumerate() {
        let holder = stack.and_then(|it| it.holder.as_ref());
        let exact = boxes.iter().position(|it| it.2.is_some_and(|it| Some(&it.thread) == holder));
        let targets: Vec<_> = match exact.or(any_pool.filter(|_| guesses_pool(finding))) {
            Some(to) => vec![to],
            None => (0..boxes.len()).filter(|&to| finding.next.contains(&boxes[to].0)).collect(),
        };
        let is_guess = !matches!(
            finding.reason,
            EdgeReason::Holder | EdgeReason::Runner | EdgeReason::Queued(_)
        );
        edges.extend(targets.into_iter().map(|to| Edge { from, to, is_guess }));
    }
    (nodes, edges)
}

fn node(finding: &Finding, stack: Option<&SharedStack>) -> Node {
    let place =
        finding.waits_in.as_ref().map(|it| format!(" in {}", words::short(it))).unwrap_or_default();
    let (title, locks) = match stack.filter(|it| it.count == 1) {
        Some(stack) => (name(&stack.thread), words::locks(stack)),
        None if stack.is_some_and(|it| it.count < finding.threads.len()) => {
            (format!("{} {} threads", stack.map_or(0, |it| it.count), name(&finding.group)), None)
        }
        None => (words::who(finding), None),
    };
    let waits = locks.unwrap_or_else(|| format!("waiting for {}", words::awaited(finding.wait)));
    Node {
        title,
        detail: waits + &place,
        is_resource: false,
        in_cycle: finding.role == Role::Cause,
    }
}
