//! Combines a diagnosis with its sentences and its fixes, and formats the result as text or JSON.

use std::path::Path;

use anstyle::{AnsiColor, Style};
use poolproof_check::scenario::{File, policy_name};
use poolproof_diagnose::{Diagnosis, Finding, PoolState, Role, Verdict};
use poolproof_trace::paragraph;
use poolproof_verify::report::advice::AdviceReport;
use serde_json::{Value, json};

use super::words::ReportText;
use crate::commands::options::Effort;

pub(super) const FIXES: &str = "Fixes that are proved for a model of this hang";

/// Everything that is reported about a diagnosis.
pub struct Report<'a> {
    pub diagnosis: Diagnosis,
    pub(super) sentences: ReportText,
    pub(super) outlook: Option<AdviceReport<'a>>,
}

impl<'a> Report<'a> {
    /// Returns the draft scenario if it is reliable enough to search for fixes in: the pools'
    /// settings were read from the JVM, and the deadlock is certain.
    pub fn reliable_draft(diagnosis: &Diagnosis) -> Option<File> {
        let is_reliable = diagnosis.pools.is_some() && diagnosis.verdict == Verdict::Deadlock;
        File::parse(diagnosis.draft.as_ref().filter(|_| is_reliable)?.to_string().as_bytes(), &[])
            .ok()
    }

    /// Builds the report. `sources` names the file or process of each dump, and `scenario` is the
    /// path given to `--scenario`.
    pub fn new(diagnosis: Diagnosis, sources: &[String], scenario: Option<&Path>) -> Self {
        let sentences = ReportText::new(&diagnosis, sources, scenario);
        Self { diagnosis, sentences, outlook: None }
    }

    /// Searches the draft scenario for fixes, and adds them to the report.
    pub fn find_fixes(&mut self, draft: &'a File, effort: &Effort) {
        let outlook = effort.spend(|budget| AdviceReport::new(draft, budget));
        self.outlook = Some(outlook).filter(|it| !it.advice.fixes.is_empty());
    }

    /// Returns the sentences about the causes, or about the victims if no cause was found.
    pub fn cycle(&self) -> &[String] {
        if self.sentences.causes.is_empty() {
            &self.sentences.victims
        } else {
            &self.sentences.causes
        }
    }

    /// Returns the title and the sentences of each section that follows the headline.
    pub(super) fn sections(&self) -> [(&'static str, &[String]); 6] {
        let ReportText { causes, victims, pools, assumptions, notes, next, .. } = &self.sentences;
        let is_proved = self.diagnosis.verdict == Verdict::Deadlock;
        [
            (if is_proved { "The cycle" } else { "The likely cause" }, causes),
            ("Threads that are stuck as a result", victims),
            ("The pools", pools),
            ("What this assumes", assumptions),
            ("Notes on the evidence", notes),
            ("What to do next", next),
        ]
    }

    /// Formats the report for a terminal, with ANSI styles and without the fixes.
    pub fn text(&self) -> String {
        let Self { diagnosis, sentences, .. } = self;
        let colour = match diagnosis.verdict {
            Verdict::None => Style::new(),
            Verdict::Suspected => AnsiColor::Yellow.on_default(),
            Verdict::Deadlock => AnsiColor::Red.on_default(),
        };
        let (style, bold) = (colour.bold(), Style::new().bold());
        let badge = format!("{style}{}{style:#} ", diagnosis.verdict.name().to_uppercase());
        let mut text = paragraph(&badge, "  ", &sentences.headline);
        for (title, sentences) in self.sections().iter().filter(|(_, it)| !it.is_empty()) {
            text += &format!("\n{bold}{title}{bold:#}\n");
            text.extend(sentences.iter().map(|sentence| paragraph("  - ", "    ", sentence)));
        }
        text
    }

    /// Formats the best fixes for a terminal. The text is empty if there are none.
    pub fn fixes_text(&self) -> String {
        let (bold, mut text) = (Style::new().bold(), String::new());
        if let Some(outlook) = &self.outlook {
            text += &format!("\n{bold}{FIXES}{bold:#}\n");
            let fixes = outlook.advice.fixes.iter().take(3).zip(1..);
            text.extend(
                fixes
                    .map(|(fix, number)| paragraph(&format!("{number:>3}. "), "     ", &fix.title)),
            );
        }
        text
    }

    /// Formats the report as JSON. `docs/diagnose.md` documents the keys.
    pub fn json(&self) -> Value {
        let Self { diagnosis, sentences, outlook } = self;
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
        let pool = |(name, pool): &(String, PoolState)| {
            json!({
                "name": name,
                "core": pool.core,
                "max": pool.max,
                "queue": pool.capacity.map_or(json!("unbounded"), Value::from),
                "policy": pool.policy.map_or("custom", policy_name),
                "workers": pool.workers,
                "queued": pool.queued,
            })
        };
        let mut report = json!({
            "verdict": diagnosis.verdict.name(),
            "summary": sentences.headline,
            "threads": diagnosis.threads,
            "dump": diagnosis.dump,
            "cut_short": diagnosis.is_cut_short(),
            "findings": Value::from_iter(diagnosis.findings.iter().map(finding)),
            "assumptions": sentences.assumptions,
            "notes": sentences.notes,
            "next": sentences.next,
        });
        if let Some(pools) = &diagnosis.pools {
            report["pools"] = pools.iter().map(pool).collect();
            report["fixes"] =
                outlook.as_ref().map_or(json!([]), |outlook| outlook.json()["fixes"].take());
        }
        report
    }
}
