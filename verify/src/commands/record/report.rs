//! Describes the findings of a recording, for a terminal and as SARIF.

use std::fmt::Write;
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use poolproof_check::decide::Budget;
use poolproof_check::scenario::{File, Role, Scenario};
use poolproof_record::findings::{Findings, Hazard, Line, Part};
use poolproof_trace::prose::{self, counted};
use poolproof_trace::{paragraph, printable};
use poolproof_verify::report::advice::AdviceReport;
use poolproof_verify::report::sarif::{Finding, Place, Rule};

/// How much the terminal shows, so that the report fits one screen.
const MOST_HAZARDS: usize = 4;
const MOST_ROWS_OF_HAZARDS: usize = 18;
const MOST_LINES: usize = 3;
const MOST_NAMES: usize = 4;

const EARLIER: &str = "Once every thread is busy, this pool queues tasks behind blocked threads, so \
    it can hang at about half this load, or lower if other work shares the pool.";

const DEADLOCK: Rule =
    Rule { id: "deadlock", description: "A cycle of waits hangs under load.", level: "error" };
const POSSIBLE: Rule = Rule {
    id: "possible-deadlock",
    description: "A cycle of waits hangs under load, if an assumption holds.",
    level: "warning",
};
const UNEXPLAINED: Rule = Rule {
    id: "unexplained-wait",
    description: "The recording did not show what ends this wait.",
    level: "note",
};

/// Findings, with the first fix for each hazard that is shown.
pub struct Report {
    pub findings: Findings,
    fixes: Vec<Option<String>>,
}

impl Report {
    /// Finds the first fix for each hazard that can be shown. A fix must hold at the `required`
    /// load, at the hazard's own load, and at the load in the file.
    pub fn new(findings: Findings, required: Option<u64>, budget: &Budget) -> Self {
        let shown = findings.hazards.len().min(MOST_HAZARDS);
        let fix = |(index, hazard): (usize, &Hazard)| {
            let now = Instant::now();
            let share = budget.deadline.saturating_duration_since(now) / (shown - index) as u32;
            first_fix(hazard, required, &Budget { deadline: now + share, ..*budget })
        };
        Self { fixes: findings.hazards.iter().take(shown).enumerate().map(fix).collect(), findings }
    }

    /// The hazards, then what is safe provided that the `guesses` are true, and then what is unknown.
    pub fn text(&self, guesses: &[String]) -> String {
        self.hazards_text()
            + &self.safe_text(guesses)
            + &self.unproved_text()
            + &self.unexplained_text()
    }

    fn hazards_text(&self) -> String {
        let (mut text, mut shown) = (String::new(), 0);
        for (hazard, fix) in self.findings.hazards.iter().zip(&self.fixes) {
            let (colour, title) = title(hazard);
            let mut entry = heading(colour, title, &headline(hazard)) + &lines(hazard.lines.iter());
            entry.extend(
                details(hazard, fix.as_deref()).iter().map(|it| paragraph("  ", "    ", it)),
            );
            if shown > 0 && text.lines().count() + entry.lines().count() > MOST_ROWS_OF_HAZARDS {
                break;
            }
            text += &entry;
            shown += 1;
        }
        if let hidden @ 1.. = self.findings.hazards.len() - shown {
            let more = counted(hidden as u64, "more hazard");
            _ = writeln!(text, "The search found {more}. `--sarif FILE` lists them all.");
        }
        text
    }

    fn safe_text(&self, guesses: &[String]) -> String {
        let is_safe = |part: &&Part| {
            !part.has_hazard && part.unexplained.is_empty() && part.proved_up_to == Some(u64::MAX)
        };
        let safe: Vec<_> = self.findings.parts.iter().filter(is_safe).collect();
        let is_all_safe = safe.len() == self.findings.parts.len();
        let no_limits = is_all_safe.then(|| "no task uses a bounded pool or a permit".to_owned());
        let Some(names) = names(&safe).or(no_limits) else { return String::new() };
        let mut headline = format!("at any load, on the paths that ran: {names}.");
        let run_once = safe.iter().flat_map(|part| &part.run_once).map(|it| printable(it));
        if let Some(clients) = prose::all(run_once) {
            _ = write!(
                headline,
                " This assumes that the steps of {clients} run once, and not for each request."
            );
        }
        guesses
            .iter()
            .for_each(|guess| _ = write!(headline, " This assumes that {}.", printable(guess)));
        heading(AnsiColor::Green, "SAFE", &headline)
    }

    /// The parts in which the search ended with no proof that there is no hazard, or no further hazard.
    fn unproved_text(&self) -> String {
        let is_unproved = |part: &&Part| match part.has_hazard {
            true => !part.is_fully_searched,
            false => part.proved_up_to != Some(u64::MAX),
        };
        let unproved: Vec<_> = self.findings.parts.iter().filter(is_unproved).collect();
        if unproved.is_empty() {
            return String::new();
        }
        let subject = names(&unproved).unwrap_or("this run".to_owned());
        let finding = if unproved.iter().any(|part| part.has_hazard) {
            ": the search did not finish, so there may be more hazards or lower limits".to_owned()
        } else {
            let proved = unproved.iter().map(|part| part.proved_up_to).min().flatten();
            let above = proved
                .filter(|&load| load > 0)
                .map(|it| format!(" above {}", counted(it, "request")));
            format!(
                "{}: the search found neither a deadlock nor a proof",
                above.unwrap_or_default()
            )
        };
        heading(
            AnsiColor::Yellow,
            "UNKNOWN",
            &format!("for {subject}{finding}. Try a longer `--timeout`."),
        )
    }

    fn unexplained(&self) -> Vec<&Line> {
        let mut all: Vec<&Line> = Vec::new();
        for line in self.findings.parts.iter().flat_map(|part| &part.unexplained) {
            all.extend((!all.contains(&line)).then_some(line));
        }
        all
    }

    fn unexplained_text(&self) -> String {
        let all = self.unexplained();
        if all.is_empty() {
            return String::new();
        }
        let parts: Vec<_> =
            self.findings.parts.iter().filter(|it| !it.unexplained.is_empty()).collect();
        let subject =
            names(&parts).map_or("for this run".to_owned(), |names| format!("for {names}"));
        let hidden = all.iter().filter(|line| line.is_hidden).count();
        let hidden =
            if hidden > 0 { format!(", {hidden} of them outside `--only`") } else { String::new() };
        let headline =
            format!("{subject}: {}{hidden}.", counted(all.len() as u64, "unexplained wait"));
        let advice = "Each wait is a `blocks_on` step in the file. Replace that step with the steps that \
            the wait stands for, or describe the library that waits with `--libraries`.";
        heading(AnsiColor::Yellow, "UNKNOWN", &headline)
            + &lines(all.into_iter().filter(|line| !line.is_hidden))
            + &paragraph("  ", "  ", advice)
    }

    /// A result for each hazard and each unexplained wait.
    pub fn sarif(&self) -> Vec<Finding> {
        let fixes = self.fixes.iter().map(Option::as_deref).chain(std::iter::repeat(None));
        let hazards = self.findings.hazards.iter().zip(fixes).map(|(hazard, fix)| {
            let opening = format!("{} {}", title(hazard).1, headline(hazard));
            let sentences =
                [vec![opening], hazard.lines.iter().map(sentence).collect(), details(hazard, fix)];
            Finding {
                rule: if hazard.assumptions.is_empty() { DEADLOCK } else { POSSIBLE },
                message: sentences.concat().join(" "),
                places: hazard.lines.iter().filter_map(place).collect(),
            }
        });
        let unexplained =
            self.unexplained().into_iter().filter(|line| !line.is_hidden).map(|line| Finding {
                rule: UNEXPLAINED,
                message: sentence(line),
                places: place(line).into_iter().collect(),
            });
        hazards.chain(unexplained).collect()
    }
}

fn first_fix(hazard: &Hazard, required: Option<u64>, budget: &Budget) -> Option<String> {
    let (file, clients) = loaded(hazard, required)?;
    AdviceReport::for_clients(&file, clients, budget).first_fix()
}

/// The scenario in which to search for a hazard's fixes, and the index of the client table that has
/// the load.
pub fn loaded(hazard: &Hazard, required: Option<u64>) -> Option<(File, Option<usize>)> {
    let mut scenario = hazard.alone.clone();
    let wanted = required.unwrap_or(0).min(hazard.most_load.unwrap_or(u64::MAX));
    let load = wanted.max(hazard.load_without_races.unwrap_or(hazard.load));
    for kind in scenario.kinds.iter_mut().filter(|kind| hazard.clients.contains(&kind.name)) {
        if let Role::Client { count, .. } = &mut kind.role {
            *count = load.max(*count);
        }
    }
    let file = File::parse(scenario.to_string(), &[]).ok()?;
    let clients = client(&file.scenario, hazard);
    Some((file, clients))
}

fn client(scenario: &Scenario, hazard: &Hazard) -> Option<usize> {
    let is_it = |&id: &usize| {
        scenario.pool_of(id).is_none() && hazard.clients.contains(&scenario.kinds[id].name)
    };
    (0..scenario.kinds.len()).find(is_it)
}

fn title(hazard: &Hazard) -> (AnsiColor, &'static str) {
    match hazard.assumptions.is_empty() {
        true => (AnsiColor::Red, "DEADLOCK"),
        false => (AnsiColor::Yellow, "POSSIBLE DEADLOCK"),
    }
}

/// The load and what runs out, as the rest of a sentence.
pub fn headline(hazard: &Hazard) -> String {
    let load = counted(hazard.load_without_races.unwrap_or(hazard.load), "request");
    let at_most = if hazard.is_exact { "" } else { " or fewer" };
    let when = match &hazard.clients[..] {
        [] => "with no load, as the program starts or in its background tasks".to_owned(),
        [client] => format!("at {load} at once{at_most} from {client}"),
        several => format!(
            "at {load} at once from each of {}",
            prose::all(several.iter().cloned()).unwrap_or_default()
        ),
    };
    let place = prose::all(hazard.bottlenecks.iter().cloned()).map(|it| format!(", in {it}"));
    printable(&format!("{when}{}.", place.unwrap_or_default()))
}

fn details(hazard: &Hazard, fix: Option<&str>) -> Vec<String> {
    let mut details: Vec<_> =
        hazard.assumptions.iter().map(|it| format!("This rests on a guess about {it}.")).collect();
    if hazard.load_without_races.is_some() {
        details.push(format!(
            "A rare race in the pool can cause this deadlock at {}.",
            counted(hazard.load, "request")
        ));
    }
    if hazard.may_come_earlier {
        details.push(EARLIER.to_owned());
    }
    if hazard.ignores_waits {
        details.push("The unexplained waits below may change this load.".to_owned());
    }
    let loads =
        hazard.by_processors.iter().map(|(processors, load)| format!("{load} on {processors}"));
    details.extend(prose::all(loads).map(|it| {
        format!("The load depends on the number of processors: {it}. Give your number with `--processors`.")
    }));
    let out_of_reach = hazard.most_load.filter(|&most| most < hazard.least_load());
    details.extend(
        out_of_reach
            .map(|most| format!("The server handles only {} at once.", counted(most, "request"))),
    );
    details.extend(fix.map(|fix| format!("First fix: {fix}.")));
    details.iter().map(|it| printable(it)).collect()
}

/// Where a line is in the source code, if the recording says so.
pub fn place(line: &Line) -> Option<Place> {
    let (file, number) = line.source()?;
    let function = line.qualified.clone().unwrap_or_default();
    Some(Place { file: file.to_owned(), line: number, function, message: sentence(line) })
}

fn sentence(line: &Line) -> String {
    printable(&format!("{} {}.", line.place, line.what))
}

fn heading(colour: AnsiColor, title: &str, headline: &str) -> String {
    let style: Style = colour.on_default().bold();
    paragraph(&format!("{style}{title}{style:#} "), "  ", headline)
}

fn lines<'a>(lines: impl Iterator<Item = &'a Line>) -> String {
    let all: Vec<_> = lines.collect();
    let mut text: String =
        all.iter().take(MOST_LINES).map(|it| paragraph("  - ", "    ", &sentence(it))).collect();
    if all.len() > MOST_LINES {
        _ = writeln!(text, "  - and {} more", all.len() - MOST_LINES);
    }
    text
}

/// The pools and permits of these parts.
fn names(parts: &[&Part]) -> Option<String> {
    let all: Vec<_> = parts.iter().flat_map(|part| &part.names).collect();
    let more =
        all.len().checked_sub(MOST_NAMES).filter(|&more| more > 0).map(|it| format!("{it} more"));
    prose::all(all.into_iter().take(MOST_NAMES).map(|name| printable(name)).chain(more))
}
