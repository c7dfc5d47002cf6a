//! A diagnosis with its sentences and its fixes, as text and as JSON.

use std::path::Path;

use anstyle::{AnsiColor, Style};
use poolproof_check::scenario::{File, policy_name};
use poolproof_diagnose::{Diagnosis, Finding, Role, Settings, Verdict};
use poolproof_trace::paragraph;
use poolproof_verify::report::advice::Outlook;
use serde_json::{Value, json};

use super::words::Account;
use crate::commands::options::Effort;

pub(super) const FIXES: &str = "Fixes that are proved for the draft, with its guesses";

/// Everything that is reported about a diagnosis.
pub struct Report<'a> {
    pub diagnosis: Diagnosis,
    pub(super) account: Account,
    pub(super) outlook: Option<Outlook<'a>>,
}

impl<'a> Report<'a> {
    /// The draft, if fixes should be proved for it: only if it has the real settings and a real cycle.
    pub fn settled_draft(diagnosis: &Diagnosis) -> Option<File> {
        let is_settled = diagnosis.pools.is_some() && diagnosis.verdict == Verdict::Deadlock;
        File::parse(diagnosis.draft.as_ref().filter(|_| is_settled)?.to_string().as_bytes(), &[])
            .ok()
    }

    /// `sources` names each dump's file or process, and `scenario` is where a draft was asked for. Fixes are looked
    /// for in `draft`.
    pub fn new(
        diagnosis: Diagnosis,
        sources: &[String],
        scenario: Option<&Path>,
        draft: Option<&'a File>,
        effort: &Effort,
    ) -> Self {
        let outlook = draft.map(|file| effort.spend(|budget| Outlook::new(file, budget)));
        let account = Account::new(&diagnosis, sources, scenario);
        Self { diagnosis, account, outlook: outlook.filter(|it| !it.advice.fixes.is_empty()) }
    }

    /// The report on a running process, with no search for fixes.
    pub fn of_process(diagnosis: Diagnosis, pid: u32) -> Self {
        let account = Account::new(&diagnosis, &[format!("process {pid}")], None);
        Self { diagnosis, account, outlook: None }
    }

    /// The sentences about the causes, or about the victims if no cause was seen.
    pub fn cycle(&self) -> &[String] {
        if self.account.causes.is_empty() { &self.account.victims } else { &self.account.causes }
    }

    /// The titled lists that follow the headline.
    pub(super) fn sections(&self) -> [(&'static str, &[String]); 6] {
        let Account { causes, victims, pools, assumptions, notes, next, .. } = &self.account;
        let is_proved = self.diagnosis.verdict == Verdict::Deadlock;
        [
            (if is_proved { "The cycle" } else { "The likely cause" }, causes),
            ("Only victims", victims),
            ("The pools", pools),
            ("This assumes", assumptions),
            ("The evidence", notes),
            ("Next", next),
        ]
    }

    /// The report for a terminal, with ANSI styles.
    pub fn text(&self) -> String {
        let Self { diagnosis, account, outlook } = self;
        let colour = match diagnosis.verdict {
            Verdict::None => Style::new(),
            Verdict::Suspected => AnsiColor::Yellow.on_default(),
            Verdict::Deadlock => AnsiColor::Red.on_default(),
        };
        let (style, bold) = (colour.bold(), Style::new().bold());
        let badge = format!("{style}{}{style:#} ", diagnosis.verdict.name().to_uppercase());
        let mut text = paragraph(&badge, "  ", &account.headline);
        for (title, sentences) in self.sections().iter().filter(|(_, it)| !it.is_empty()) {
            text += &format!("\n{bold}{title}{bold:#}\n");
            text.extend(sentences.iter().map(|sentence| paragraph("  - ", "    ", sentence)));
        }
        if let Some(outlook) = outlook {
            text += &format!("\n{bold}{FIXES}{bold:#}\n");
            let fixes = outlook.advice.fixes.iter().take(3).zip(1..);
            text.extend(
                fixes
                    .map(|(fix, number)| paragraph(&format!("{number:>3}. "), "     ", &fix.title)),
            );
        }
        text
    }

    /// The keys are those of `docs/diagnose.md`.
    pub fn json(&self) -> Value {
        let Self { diagnosis, account, outlook } = self;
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
        let pool = |(name, pool): &(String, Settings)| {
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
            report["fixes"] =
                outlook.as_ref().map_or(json!([]), |outlook| outlook.json()["fixes"].take());
        }
        report
    }
}
