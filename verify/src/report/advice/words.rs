//! What advice says of a file, a fix, and a change that is none.

use poolproof_check::decide::SafeUpTo;
use poolproof_check::decide::advice::{Advice, Bounds, Outcome, Recheck, Remedy, TimeOuts, Tried};
use poolproof_check::scenario::{Policy, PoolId, Role, Scenario};
use poolproof_trace::prose::counted;
use poolproof_trace::words::{listed, qualified};

/// What follows the verdict of the file as it is.
pub(super) fn headline(scenario: &Scenario, Advice { before, fixes, .. }: &Advice) -> String {
    if before.any_load {
        return "at any load: there is nothing to fix".to_owned();
    }
    let tables = scenario.kinds.iter().filter(|kind| matches!(kind.role, Role::Client { .. }));
    let others = if tables.count() > 1 { ", and the other clients as written" } else { "" };
    let bounds = before.tightest();
    let none = if fixes.is_empty() { "; no fix was found" } else { "" };
    format!("with {} at once{others} ({}){none}", requests(bounds, bounds.count), limit(bounds))
}

/// How far a fix holds, and what it costs.
pub(super) fn details(original: &Scenario, fix: &Tried) -> String {
    let mut sentences = vec![reach(original, fix)];
    sentences.extend(match fix.time_outs {
        Some(TimeOuts::Hangs) => Some("It hangs again if waits time out.".to_owned()),
        Some(TimeOuts::Unproved) => Some("It is not proved to hold if waits time out.".to_owned()),
        Some(TimeOuts::Holds) | None => None,
    });
    if !fix.costs.is_empty() {
        let costs: Vec<_> = fix.costs.iter().map(ToString::to_string).collect();
        sentences.push(format!("Cost: {}.", costs.join("; ")));
    }
    if !fix.still_loses.is_empty() {
        let pools = listed(&pool_names(fix, &fix.still_loses));
        sentences.push(format!("As before, work may be lost in {pools}."));
    }
    sentences.join(" ")
}

fn reach(original: &Scenario, fix: &Tried) -> String {
    let bounds = fix.recheck.tightest();
    let hangs = bounds.deadlocks_at.map_or(String::new(), |load| format!("; deadlocks at {load}"));
    match (&fix.remedies[..], bounds.headroom()) {
        (&[Remedy::Resize(size, value), ..], _)
            if fix.recheck.any_load && value < i32::MAX as u64 =>
        {
            let way = if value > size.of(original) { "smallest" } else { "largest" };
            format!("Safe at any load, with no headroom: it is the {way} size that is proved.")
        }
        _ if fix.recheck.any_load => "Safe at any load.".to_owned(),
        (_, Some(spare)) => {
            let load = requests(bounds, bounds.count + spare);
            let headroom = match spare {
                0 => "no headroom".to_owned(),
                _ => format!("a headroom of {spare}"),
            };
            format!("Safe up to {load} at once, which is {headroom}{hangs}.")
        }
        (_, None) if bounds.safe_up_to == Some(SafeUpTo::Any) => format!(
            "Safe with any number of {}s, but only with the other clients as written.",
            qualified(&bounds.clients, "request")
        ),
        (_, None) => {
            format!("Safe at the file's load only. As a running service: {}.", limit(bounds))
        }
    }
}

/// Why a change is no fix.
pub(super) fn fault(tried: &Tried, before: &Recheck) -> String {
    if !tried.starts_to_lose.is_empty() {
        let loss = |&id: &PoolId| {
            let pool = &tried.scenario.pools[id];
            let rejects = matches!(pool.policy, Policy::Abort | Policy::Block);
            format!("{} may {} tasks", pool.name, if rejects { "reject" } else { "drop" })
        };
        return listed(&tried.starts_to_lose.iter().map(loss).collect::<Vec<_>>())
            + if before.is_safe() { " at the load that would hang" } else { " at this load" };
    }
    let (before, after) = (before.tightest(), tried.recheck.tightest());
    let is_comparable = before.clients == after.clients;
    match (&tried.recheck.outcome, after.deadlocks_at.filter(|&load| load > 0 && is_comparable)) {
        (Outcome::Unknown, _) => "not proved safe at this load".to_owned(),
        (_, Some(load)) if Some(load) == before.deadlocks_at => {
            format!("still deadlocks at {load}")
        }
        (_, Some(load)) if before.safe_up_to >= Some(SafeUpTo::Load(load)) => {
            format!("worse, deadlocks at {load}")
        }
        (_, Some(load)) => format!("deadlocks at {load}"),
        (Outcome::Deadlock, None) => "deadlocks at this load".to_owned(),
        (Outcome::Safe(_), None) => "not proved safe at a higher load".to_owned(),
    }
}

pub(super) fn pool_names(tried: &Tried, pools: &[PoolId]) -> Vec<String> {
    pools.iter().map(|&pool| tried.scenario.pools[pool].name.clone()).collect()
}

fn requests(bounds: &Bounds, count: u64) -> String {
    counted(count, &qualified(&bounds.clients, "request"))
}

fn limit(bounds: &Bounds) -> String {
    match (bounds.safe_up_to, bounds.deadlocks_at) {
        (Some(SafeUpTo::Any), _) => "safe with any number of them".to_owned(),
        (_, Some(0)) => "the others deadlock by themselves".to_owned(),
        (Some(SafeUpTo::Load(safe @ 1..)), Some(load)) => {
            format!("safe up to {safe}, deadlocks at {load}")
        }
        (Some(SafeUpTo::Load(safe @ 1..)), None) => format!("safe up to {safe}"),
        (_, Some(load)) => format!("deadlocks at {load}"),
        (_, None) => "no limit is known".to_owned(),
    }
}
