//! Systematic search, by loom.

use std::collections::BTreeSet;
use std::{mem, panic};

use crate::engine::{Engine, on_a_kept_stack};
use crate::execution;
use crate::faults::Injector;
use crate::run::{Found, Run};

/// Searches once with no fault, and then once for each site at which that search could have had one.
pub fn with_loom(run: &Run, bound: Option<usize>) -> Found {
    let faults = &run.faults;
    let setting = run.setting(Engine::Loom, Injector::planned(faults, BTreeSet::new()));
    let follow = |plan| {
        let next = Injector::planned(faults, plan);
        execution::with(|execution| mem::replace(&mut execution.setting.injector, next))
    };
    Run::host(setting, || {
        search(run, bound);
        for site in follow(BTreeSet::new()).into_seen() {
            follow([site].into());
            search(run, bound);
        }
    })
}

fn search(run: &Run, bound: Option<usize>) {
    // `new` fills the fields from the environment, and several of them end a search quietly.
    let mut loom = loom::model::Builder::new();
    loom.max_threads = Engine::Loom.max_threads();
    // A step takes at most four branches, so the harness meets its own limit first.
    loom.max_branches = 6 * Engine::Loom.max_steps();
    loom.max_permutations = None;
    loom.max_duration = None;
    loom.preemption_bound = bound;
    loom.checkpoint_file = None;
    loom.checkpoint_interval = usize::MAX;
    loom.expect_explicit_explore = false;
    loom.location = false;
    loom.log = false;

    let run = run.clone();
    loom.check(move || {
        if !run.may_go_on() || execution::is_over() {
            panic::resume_unwind(Box::new("stopped"));
        }
        on_a_kept_stack(|| run.execute());
    });
}
