//! A diagnosis as text, as JSON and as a web page.

use std::path::Path;

use anstyle::{AnsiColor, Style};
use poolproof_check::scenario::policy_name;
use poolproof_runtimes::diagnose::{Diagnosis, Finding, LivePool, Role, Verdict};
use poolproof_trace::{paragraph, printable};
use poolproof_verify::report::Answer;
use poolproof_verify::report::advice::Outlook;
use poolproof_verify::report::html::{Node, Page};
use serde_json::{Value, json};

use super::words::{self, Account, MOST_SHOWN};

/// The titled lists that follow the headline.
fn sections(account: &Account, diagnosis: &Diagnosis) -> [(&'static str, Vec<String>); 6] {
    let is_proved = diagnosis.verdict == Verdict::Deadlock;
    [
        (if is_proved { "The cycle" } else { "The likely cause" }, account.causes.clone()),
        ("Only victims", account.victims.clone()),
        ("The pools", account.pools.clone()),
        ("This assumes", account.assumptions.clone()),
        ("The evidence", account.notes.clone()),
        ("Next", account.next.clone()),
    ]
}

/// With ANSI styles.
pub fn text(account: &Account, diagnosis: &Diagnosis, outlook: Option<&Outlook>) -> String {
    let colour = match diagnosis.verdict {
        Verdict::None => Style::new(),
        Verdict::Suspected => AnsiColor::Yellow.on_default(),
        Verdict::Deadlock => AnsiColor::Red.on_default(),
    };
    let (style, bold) = (colour.bold(), Style::new().bold());
    let badge = format!("{style}{}{style:#} ", diagnosis.verdict.name().to_uppercase());
    let mut text = paragraph(&badge, "  ", &account.headline);
    for (title, sentences) in sections(account, diagnosis).iter().filter(|(_, it)| !it.is_empty()) {
        text += &format!("\n{bold}{title}{bold:#}\n");
        text.extend(sentences.iter().map(|sentence| paragraph("  - ", "    ", sentence)));
    }
    if let Some(outlook) = outlook {
        text += &format!("\n{bold}Fixes that are proved for the draft, with its guesses{bold:#}\n");
        let fixes = outlook.advice.fixes.iter().take(3).zip(1..);
        text.extend(
            fixes.map(|(fix, number)| paragraph(&format!("{number:>3}. "), "     ", &fix.title)),
        );
    }
    text
}

/// The keys are those of `docs/diagnose.md`.
pub fn json(account: &Account, diagnosis: &Diagnosis, outlook: Option<&Outlook>) -> Value {
    let finding = |finding: &Finding| {
        let site = finding.waits_in.as_deref();
        json!({
            "role": if finding.role == Role::Cause { "cause" } else { "victim" },
            "pool": finding.pool,
            "count": finding.threads.len(),
            "waits_in": site.map(|site| &site.name),
            "file": site.and_then(|site| site.file.as_ref()),
            "line": site.and_then(|site| site.line),
            "waits_for": finding.wait.name(),
            "timeout": finding.timed,
            "certain": finding.certain,
            "names": finding.threads,
        })
    };
    let pool = |(name, pool): &(String, LivePool)| {
        json!({
            "name": name,
            "core": pool.core,
            "max": pool.max,
            "queue": pool.capacity.map_or(json!("unbounded"), Value::from),
            "policy": pool.policy().map_or("custom", policy_name),
            "workers": pool.workers.len(),
            "queued": pool.queued,
        })
    };
    let mut report = json!({
        "verdict": diagnosis.verdict.name(),
        "summary": account.headline,
        "threads": diagnosis.threads,
        "dump": diagnosis.dump,
        "cut_short": diagnosis.is_cut_short(),
        "findings": Value::from_iter(diagnosis.findings.iter().map(finding)),
        "assumptions": account.assumptions,
        "notes": account.notes,
        "next": account.next,
    });
    if let Some(pools) = &diagnosis.pools {
        report["pools"] = pools.iter().map(pool).collect();
        report["fixes"] = outlook.map_or(json!([]), |outlook| outlook.json()["fixes"].take());
    }
    report
}

pub fn page(account: &Account, diagnosis: &Diagnosis, outlook: Option<&Outlook>) -> String {
    // Green would say "safe".
    let answer =
        if diagnosis.verdict == Verdict::Deadlock { Answer::Deadlock } else { Answer::Unknown };
    let subject = Path::new(&account.subject).file_name().unwrap_or_default().to_string_lossy();
    let mut page = Page::new(
        subject,
        answer,
        diagnosis.verdict.name().to_uppercase(),
        account.headline.replace('`', ""),
    );
    sections(account, diagnosis).iter().for_each(|(title, sentences)| page.list(title, sentences));
    let shown = &diagnosis.findings[..diagnosis.findings.len().min(4 * MOST_SHOWN)];
    if !shown.is_empty() {
        let nodes: Vec<_> = shown.iter().map(node).collect();
        let edges = shown
            .iter()
            .enumerate()
            .flat_map(|(from, it)| it.next.iter().map(move |&to| (from, to)));
        page.graph(
            "Who waits for what",
            &nodes,
            &edges.filter(|&(_, to)| to < shown.len()).collect::<Vec<_>>(),
        );
    }
    outlook.into_iter().for_each(|outlook| page.fixes(outlook));
    for cause in diagnosis.in_role(Role::Cause).take(MOST_SHOWN) {
        let frames: String =
            cause.stack.iter().map(|frame| printable(&format!("at {frame}")) + "\n").collect();
        page.code(&format!("The stack of {}", cause.threads[0]), frames);
    }
    page.render()
}

fn node(finding: &Finding) -> Node {
    let detail = finding
        .waits_in
        .as_ref()
        .map_or(words::awaited(finding.wait).to_owned(), |frame| words::short(frame));
    Node {
        title: printable(&words::who(finding).replace('`', "")),
        detail: printable(&detail.replace('`', "")),
        is_resource: false,
        in_cycle: finding.role == Role::Cause,
    }
}
