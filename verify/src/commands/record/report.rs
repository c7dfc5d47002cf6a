//! The findings of a recording in words, for a terminal and as SARIF.

use std::fmt::Write;
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use poolproof_check::decide::Budget;
use poolproof_check::scenario::{File, Role, Scenario};
use poolproof_record::findings::{Findings, Hazard, Line, Part};
use poolproof_trace::prose::{self, counted};
use poolproof_trace::{paragraph, printable};
use poolproof_verify::report::advice::Outlook;
use poolproof_verify::report::sarif::{Finding, Place, Rule};

/// How much the terminal shows, so that the report fits one screen.
const MOST_HAZARDS: usize = 4;
const MOST_LINES: usize = 3;
const MOST_NAMES: usize = 6;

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
    /// The fixes are for the `required` load, or else the file's own if the hazard hangs there.
    pub fn new(findings: Findings, required: Option<u64>, budget: &Budget) -> Self {
        let shown = findings.hazards.len().min(MOST_HAZARDS);
        let fix = |(index, hazard): (usize, &Hazard)| {
            let now = Instant::now();
            let share = budget.deadline.saturating_duration_since(now) / (shown - index) as u32;
            first_fix(hazard, required, &Budget { deadline: now + share, ..*budget })
        };
        Self { fixes: findings.hazards.iter().take(shown).enumerate().map(fix).collect(), findings }
    }

    /// The hazards, then what is safe, and then what is unknown.
    pub fn text(&self) -> String {
        let Findings { hazards, parts } = &self.findings;
        let mut text = String::new();
        for (hazard, fix) in hazards.iter().zip(&self.fixes) {
            let (colour, title) = title(hazard);
            text += &heading(colour, title, &headline(hazard));
            text += &lines(hazard.lines.iter());
            text.extend(
                details(hazard, fix.as_deref()).iter().map(|it| paragraph("  ", "    ", it)),
            );
        }
        if hazards.len() > MOST_HAZARDS {
            let more = counted((hazards.len() - MOST_HAZARDS) as u64, "more hazard");
            _ = writeln!(text, "And {more}, which `--sarif FILE` lists.");
        }
        let is_clear = |part: &&Part| !part.has_hazard && part.unexplained.is_empty();
        let (safe, open): (Vec<_>, Vec<_>) =
            parts.iter().filter(is_clear).partition(|part| part.proved_up_to == Some(u64::MAX));
        if let Some(names) = names(&safe) {
            let once =
                prose::all(safe.iter().flat_map(|part| &part.run_once).map(|it| printable(it)));
            let once = once.map(|it| {
                format!(" The steps of {it} are taken to run once, and not for each request.")
            });
            let headline =
                format!("at any load, on the paths that ran: {names}.{}", once.unwrap_or_default());
            text += &heading(AnsiColor::Green, "SAFE", &headline);
        }
        if !open.is_empty() {
            let proved = open.iter().map(|part| part.proved_up_to).min().flatten();
            let proved = proved
                .filter(|&load| load > 0)
                .map(|it| format!(" above {}", counted(it, "request")));
            let (proved, names) = (proved.unwrap_or_default(), names(&open).unwrap_or_default());
            let headline = format!(
                "for {names}{proved}: no deadlock was found, and no proof. Try a longer `--timeout`."
            );
            text += &heading(AnsiColor::Yellow, "UNKNOWN", &headline);
        }
        text + &self.unexplained_text()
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
        let advice = "Each is a `blocks_on` step in the file. Replace it with the steps that it stands \
            for, or describe its library with `--libraries`.";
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
    Outlook::for_clients(&file, clients, budget).first_fix()
}

/// The file to ask for a hazard's fixes, and its client table that has the load.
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
        hazard.assumptions.iter().map(|it| format!("It rests on a guess about {it}.")).collect();
    if hazard.load_without_races.is_some() {
        details.push(format!(
            "A rare race in the pool can hang it at {}.",
            counted(hazard.load, "request")
        ));
    }
    let loads =
        hazard.by_processors.iter().map(|(processors, load)| format!("{load} on {processors}"));
    details.extend(prose::all(loads).map(|it| {
        format!("The load depends on the processors: {it}. Give yours with `--processors`.")
    }));
    let out_of_reach = hazard.most_load.filter(|&most| most < hazard.least_load());
    details.extend(
        out_of_reach
            .map(|most| format!("The server lets in only {} at once.", counted(most, "request"))),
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
