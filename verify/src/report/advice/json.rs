//! Advice as JSON. The keys are those of `docs/advice.md`.

use serde_json::{Value, json};

use super::{AdviceReport, answer, words};
use crate::report::json::{safe_up_to, warnings};
use crate::report::summary::method_name;
use poolproof_check::decide::advice::{Bounds, Candidate, Outcome, Recheck, TimeOuts};

impl AdviceReport<'_> {
    /// The whole report as one object.
    pub fn json(&self) -> Value {
        let advice = &self.advice;
        let non_fix = |candidate: &Candidate| {
            let mut entry = entry(candidate);
            entry["reason"] = words::why_not_a_fix(candidate, &advice.before).into();
            entry
        };
        let mut object =
            findings(json!({ "clients": advice.before.bounds.clients }), &advice.before);
        object["warnings"] = warnings(self.scenario);
        if let Some(joint) = &advice.joint_limit {
            let safe = joint.safe_up_to.map(safe_up_to);
            object["joint_limit"] =
                json!({ "safe_up_to": safe, "deadlocks_at": joint.deadlocks_at });
        }
        object["complete"] = advice.is_complete.into();
        object["fixes"] = advice.fixes.iter().map(|fix| self.fix(fix)).collect();
        object["fixes_without_races"] =
            advice.without_races.iter().map(|it| self.fix(it)).collect();
        object["loses_work"] = advice.lossy.iter().map(non_fix).collect();
        object["rejected"] = advice.rejected.iter().map(non_fix).collect();
        object
    }

    fn fix(&self, fix: &Candidate) -> Value {
        let mut entry = entry(fix);
        entry["takes"] = if fix.is_setting() { "settings" } else { "code" }.into();
        entry["how"] = self.how(fix).into();
        entry["headroom"] = fix.recheck.tightest().headroom().into();
        let time_outs = fix.time_outs.map(|it| match it {
            TimeOuts::Holds => "safe",
            TimeOuts::Unproved => "unknown",
            TimeOuts::Hangs => "deadlock",
        });
        entry["with_timeouts"] = time_outs.into();
        let overload = fix.overload.as_ref().map(|it| {
            json!({ "pools": words::pool_names(fix, &it.pools), "loses_none_up_to": it.loses_none_up_to })
        });
        entry["overload"] = overload.into();
        if let Outcome::Safe(proof) = &fix.recheck.outcome {
            entry["method"] = method_name(proof.method).into();
            entry["reasons"] = proof.reasons.clone().into();
            entry["sheds_work"] = words::pool_names(fix, &fix.still_loses).into();
        }
        entry
    }
}

fn entry(candidate: &Candidate) -> Value {
    let mut entry = findings(json!({ "title": candidate.title }), &candidate.recheck);
    entry["cost"] = candidate.costs.iter().map(ToString::to_string).collect();
    entry["scenario"] = candidate.text.as_str().into();
    entry
}

fn findings(mut object: Value, recheck: &Recheck) -> Value {
    object["verdict"] = answer(&recheck.outcome).name().into();
    object["any_load"] = recheck.any_load.into();
    object["safe_up_to"] = recheck.safe_up_to().map(safe_up_to).into();
    object["deadlocks_at"] = recheck.bounds.deadlocks_at.into();
    if let Some(race_free) = &recheck.bounds.without_races {
        let safe = race_free.safe_up_to.map(safe_up_to);
        object["without_races"] =
            json!({ "safe_up_to": safe, "deadlocks_at": race_free.deadlocks_at });
    }
    if let Some(Bounds { clients, safe_up_to: safe, deadlocks_at, .. }) = &recheck.other {
        object["limited_by"] = json!({ "clients": clients, "safe_up_to": safe.map(safe_up_to), "deadlocks_at": deadlocks_at });
    }
    object
}
