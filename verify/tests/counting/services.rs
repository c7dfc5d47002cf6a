//! Tests counting on whole services, where only the kinds in a cycle of waits are counted.

use fastrand::Rng;
use poolproof_check::decide::counting::{self, Unproved};
use poolproof_check::scenario::Scenario;

use crate::{ample, parse};

const LAYERS: usize = 10;
const KINDS_PER_LAYER: usize = 99;

/// Layers of tasks, each on a pool of its own and waiting only for the next. The endpoints are the
/// branches of one client table. `wait` ends every task, and `extra` is more of the file.
fn service(wait: &str, extra: &str) -> Scenario {
    let pools = [
        "core = 200, queue = 'unbounded'",
        "core = 16, queue = 100, policy = 'caller-runs'",
        "core = 10, max = 50, queue = 500",
        "kind = 'cached'",
    ];
    let (mut text, mut rng) = (format!("permits.database = 10\n{extra}\n"), Rng::with_seed(1));
    for layer in 0..LAYERS {
        text += &format!("pools.p{layer} = {{ {} }}\n", pools[layer % pools.len()]);
        for task in 0..KINDS_PER_LAYER {
            let mut steps = "{ acquire = 'database' }, { release = 'database' }".to_owned();
            if layer + 1 < LAYERS {
                for child in [task, rng.usize(..KINDS_PER_LAYER)] {
                    steps += &format!(", {{ submit = 't{}_{child}', count = 3 }}", layer + 1);
                }
                steps += &format!(", {wait}");
            }
            text +=
                &format!("tasks.t{layer}_{task} = {{ pool = 'p{layer}', steps = [{steps}] }}\n");
        }
    }
    let endpoints: String =
        (0..KINDS_PER_LAYER).map(|it| format!("[{{ submit = 't0_{it}' }}],")).collect();
    parse(&format!(
        "{text}clients.request = {{ count = 200, steps = [{{ either = [{endpoints}] }}, {wait}] }}"
    ))
}

/// A client table of `count` whose task waits for another on the same pool of 16.
fn nested_wait(count: u64) -> String {
    format!(
        "pools.reports = {{ core = 16, queue = 'unbounded' }}
         tasks.page = {{ pool = 'reports', steps = [{{ submit = 't5_0' }}, {{ wait = 'get' }}] }}
         tasks.report = {{ pool = 'reports', steps = [{{ submit = 'page' }}, {{ wait = 'get' }}] }}
         clients.export = {{ count = {count}, steps = [{{ submit = 'report' }}, {{ wait = 'get' }}] }}"
    )
}

#[test]
fn a_service_that_only_waits_downwards_is_safe_at_any_load() {
    for wait in ["{ wait = 'get' }", "{ wait = 'get', timeout = true }"] {
        assert!(counting::prove(&service(wait, ""), &ample()).unwrap().any_load);
    }
}

#[test]
fn one_cycle_among_a_thousand_kinds_is_counted_exactly() {
    let proof = counting::prove(&service("{ wait = 'get' }", &nested_wait(15)), &ample()).unwrap();
    let conclusion = proof.reasons.last().unwrap();
    assert!(
        conclusion.ends_with("16 export requests at once, but the load is 15."),
        "{conclusion}"
    );

    let scenario = service("{ wait = 'get' }", &nested_wait(16));
    let Err(Unproved::HasSolution(suspects)) = counting::prove(&scenario, &ample()) else {
        panic!("16 reports fill the pool");
    };
    let mut kinds: Vec<_> = suspects.kinds.iter().map(|&it| &*scenario.kinds[it].name).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["export", "page", "report"]);
    let pools: Vec<_> = suspects.pools.iter().map(|&it| &*scenario.pools[it].name).collect();
    assert_eq!((pools, suspects.overflowing), (vec!["reports"], Vec::new()));
}
