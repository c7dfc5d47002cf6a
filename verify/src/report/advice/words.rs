//! The sentences that describe a file, a fix, and a change that is not a fix.

use poolproof_check::decide::SafeUpTo;
use poolproof_check::decide::advice::{
    Advice, Bounds, Candidate, Outcome, Recheck, Remedy, TimeOuts,
};
use poolproof_check::scenario::{Policy, PoolId, Role, Scenario};
use poolproof_trace::prose::counted;
use poolproof_trace::words::{listed, qualified};

/// The rest of the first line, after the verdict on the unchanged file.
pub(super) fn headline(scenario: &Scenario, Advice { before, fixes, .. }: &Advice) -> String {
    if before.any_load {
        return "at any load: there is nothing to fix".to_owned();
    }
    let tables = scenario.kinds.iter().filter(|kind| matches!(kind.role, Role::Client { .. }));
    let others = if tables.count() > 1 { ", and the other clients as written" } else { "" };
    let bounds = before.tightest();
    let none = if fixes.is_empty() { "; no fix was found" } else { "" };
    let limit = usual_limit(bounds);
    format!("with {} at once{others} ({limit}){none}", requests(bounds, bounds.count))
}

/// The load that deadlocks without any race, if a race makes a lower load deadlock.
fn limit_without_races(bounds: &Bounds) -> Option<u64> {
    let load = bounds.without_races.as_ref()?.deadlocks_at?;
    (bounds.deadlocks_at? < load).then_some(load)
}

/// Gives the limit that `limit` finds when it varies several client tables together.
pub(super) fn joint_limit(bounds: &Bounds) -> String {
    format!(
        "With the same load in every table, as `poolproof limit` counts it: {}.",
        usual_limit(bounds)
    )
}

/// The limit, which leads with the load that needs no race, as the report of `limit` does.
fn usual_limit(bounds: &Bounds) -> String {
    match limit_without_races(bounds) {
        Some(load) => format!("deadlocks at {load}, and more rarely at lower loads"),
        None => limit(bounds),
    }
}

/// Says that the limit lies somewhere in a range of loads, if it does.
pub(super) fn inexact_limit(before: &Recheck) -> Option<String> {
    let bounds = before.tightest();
    (bounds.first_unproved()? < bounds.deadlocks_at?)
        .then(|| "A lower load may deadlock too; `poolproof limit` searches for longer.".to_owned())
}

/// Says that the lowest load that deadlocks needs a race, if it does.
pub(super) fn rare_deadlock(before: &Recheck) -> Option<String> {
    let bounds = before.tightest();
    let (load, race_free) = (bounds.deadlocks_at?, bounds.without_races.as_ref()?);
    let otherwise = match race_free.safe_up_to? {
        SafeUpTo::Any => "at any load".to_owned(),
        SafeUpTo::Load(safe) if safe >= load => format!("up to {safe}"),
        SafeUpTo::Load(_) => return None,
    };
    Some(format!(
        "The deadlock with {} at once needs a race inside a pool, which `poolproof limit` describes. \
         Without races, the file is safe {otherwise}. The numbered fixes hold with races too.",
        requests(bounds, load)
    ))
}

/// Says up to what load a change is safe if no pool races.
pub(super) fn without_races(change: &Candidate) -> String {
    let load = match change.recheck.tightest().safe_up_to {
        _ if change.recheck.any_load => "at any load".to_owned(),
        Some(SafeUpTo::Load(load)) if load > 0 => format!("up to {load}"),
        _ => "at this load".to_owned(),
    };
    format!("safe {load} only if no pool races")
}

/// Says up to what load a fix is safe, and what the fix costs.
pub(super) fn details(original: &Scenario, fix: &Candidate) -> String {
    let mut sentences = vec![proved_load(fix)];
    if let [Remedy::Resize(size, value), ..] = fix.remedies[..]
        && fix.recheck.any_load
        && value < i32::MAX as u64
    {
        let way = if value > size.of(original) { "smallest" } else { "largest" };
        sentences
            .push(format!("This is the {way} size that is proved safe, so it leaves no headroom."));
    }
    sentences.extend(match fix.time_outs {
        Some(TimeOuts::Hangs) => Some("The service can hang again if waits time out.".to_owned()),
        Some(TimeOuts::Unproved) => {
            Some("The fix is not proved to hold if waits time out.".to_owned())
        }
        Some(TimeOuts::Holds) | None => None,
    });
    if !fix.costs.is_empty() {
        let costs: Vec<_> = fix.costs.iter().map(ToString::to_string).collect();
        sentences.push(format!("Cost: {}.", costs.join("; ")));
    }
    sentences.join(" ")
}

/// The load up to which a fix cannot hang, and the work that it may lose.
fn proved_load(fix: &Candidate) -> String {
    let now = (!fix.still_loses.is_empty())
        .then(|| format!("{}, as before", losses(fix, &fix.still_loses)));
    let later = fix.overload.as_ref().map(|overload| {
        let load = requests(&fix.recheck.bounds, overload.loses_none_up_to);
        format!("{} above {load} at once", losses(fix, &overload.pools))
    });
    match Vec::from_iter(now.into_iter().chain(later)).join(", and ") {
        losses if losses.is_empty() => format!("{}.", safe_load(fix)),
        losses => format!("{}, but {losses}.", safe_load(fix)),
    }
}

/// A phrase such as "render may reject tasks".
fn losses(change: &Candidate, pools: &[PoolId]) -> String {
    let loss = |&id: &PoolId| {
        let pool = &change.scenario.pools[id];
        let rejects = matches!(pool.policy, Policy::Abort | Policy::Block);
        format!("{} may {} tasks", pool.name, if rejects { "reject" } else { "drop" })
    };
    listed(&pools.iter().map(loss).collect::<Vec<_>>())
}

fn safe_load(fix: &Candidate) -> String {
    let bounds = fix.recheck.tightest();
    let hangs = bounds.deadlocks_at.map_or(String::new(), |load| format!("; deadlocks at {load}"));
    match bounds.headroom() {
        _ if fix.recheck.any_load => "Safe at any load".to_owned(),
        Some(spare) => {
            let load = requests(bounds, bounds.count + spare);
            let headroom = match spare {
                0 => "no headroom".to_owned(),
                _ => format!("a headroom of {spare}"),
            };
            format!("Safe up to {load} at once, which leaves {headroom}{hangs}")
        }
        None if bounds.safe_up_to == Some(SafeUpTo::Any) => format!(
            "Safe with any number of {}s, but only with the other clients as written",
            qualified(&bounds.clients, "request")
        ),
        None => {
            format!("Safe at the file's load only. As a running service: {}", limit(bounds))
        }
    }
}

/// Why a change is not a fix.
pub(super) fn why_not_a_fix(candidate: &Candidate, before: &Recheck) -> String {
    if !candidate.starts_to_lose.is_empty() {
        return losses(candidate, &candidate.starts_to_lose)
            + if before.is_safe() { " at the load that would hang" } else { " at this load" };
    }
    let (before, after) = (before.tightest(), candidate.recheck.tightest());
    let is_comparable = before.clients == after.clients;
    if let Some(load) = limit_without_races(after).filter(|_| is_comparable) {
        let still = if Some(load) == limit_without_races(before) { "still " } else { "" };
        return format!("{still}deadlocks at {load}, and more rarely at lower loads");
    }
    match (&candidate.recheck.outcome, after.deadlocks_at.filter(|&load| load > 0 && is_comparable))
    {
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

pub(super) fn pool_names(candidate: &Candidate, pools: &[PoolId]) -> Vec<String> {
    pools.iter().map(|&pool| candidate.scenario.pools[pool].name.clone()).collect()
}

fn requests(bounds: &Bounds, count: u64) -> String {
    counted(count, &qualified(&bounds.clients, "request"))
}

fn limit(bounds: &Bounds) -> String {
    match (bounds.safe_up_to, bounds.deadlocks_at) {
        (Some(SafeUpTo::Any), _) => "safe with any number of these requests".to_owned(),
        (_, Some(0)) => "the other clients deadlock even without these requests".to_owned(),
        (Some(SafeUpTo::Load(safe @ 1..)), Some(load)) => {
            format!("safe up to {safe}, deadlocks at {load}")
        }
        (Some(SafeUpTo::Load(safe @ 1..)), None) => format!("safe up to {safe}"),
        (_, Some(load)) => format!("deadlocks at {load}"),
        (_, None) => "no limit is known".to_owned(),
    }
}
