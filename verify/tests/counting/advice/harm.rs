//! A change that ends a hang but does other harm is either not listed as a fix, or comes with a
//! warning.

use serde_json::{Value, json};

use super::{entry, json, run, titles};
use crate::{ample, data, parse, with_load};
use poolproof_check::decide::{Verdict, check, counting};
use poolproof_check::scenario::Role;

const TWO_TABLES: &str = "
    pools.quote = { core = 6, queue = 'unbounded' }
    pools.carrier = { core = 4, queue = 'unbounded' }
    tasks.quote = { pool = 'quote', steps = [{ submit = 'rate' }, { wait = 'get' }] }
    tasks.rate.pool = 'carrier'
    tasks.book = { pool = 'carrier', steps = [{ submit = 'surcharge' }, { wait = 'get' }] }
    tasks.surcharge.pool = 'quote'
    clients.quotes = { count = 10, steps = [{ submit = 'quote' }, { wait = 'get' }] }
    clients.bookings = { count = 8, steps = [{ submit = 'book' }, { wait = 'get' }] }";

#[test]
fn any_load_means_every_table() {
    let advice = json(TWO_TABLES);
    assert_eq!(advice["joint_limit"], json!({ "safe_up_to": 5, "deadlocks_at": 6 }));
    let workers = entry(&advice["fixes"], "Raise the workers of carrier from 4 to 9");
    assert_eq!(json!([workers["any_load"], workers["safe_up_to"]]), json!([false, 10]));
    let limit = json!({ "clients": "bookings", "safe_up_to": 8, "deadlocks_at": 9 });
    assert_eq!(workers["limited_by"], limit);

    let at_any_load =
        advice["fixes"].as_array().unwrap().iter().filter(|it| it["safe_up_to"] == "any");
    assert!(at_any_load.clone().count() >= 4);
    for fix in at_any_load {
        let mut crowded = parse(fix["scenario"].as_str().unwrap());
        for kind in &mut crowded.kinds {
            if let Role::Client { count, .. } = &mut kind.role {
                *count = 1000;
            }
        }
        assert!(matches!(check(&crowded, None, &ample()), Verdict::Safe(_)), "{fix}");
    }

    let (_, text) = run(workers["scenario"].as_str().unwrap(), &[]);
    assert!(
        text.starts_with("SAFE with 8 bookings requests") && text.contains("callback"),
        "{text}"
    );
}

#[test]
fn a_change_that_starts_to_lose_work_is_listed_apart() {
    let advice = json(
        "pools.p = { core = 8, queue = 'unbounded' }
         tasks.index = { pool = 'p', steps = [{ submit = 'shard', count = 4 }, { wait = 'get' }] }
         tasks.shard.pool = 'p'
         clients.request = { count = 6, steps = [{ submit = 'index', count = 3 }, { wait = 'get' }] }",
    );
    let bounded = entry(&advice["loses_work"], "Bound the queue of p at 10");
    assert_eq!(bounded["reason"], "p may reject tasks at this load");
    for fix in advice["fixes"].as_array().unwrap() {
        assert_eq!(fix["sheds_work"], json!([]), "{fix}");
    }
    let without_loss = "Bound the queue of p at 7; set the policy of p to caller-runs";
    assert_eq!(entry(&advice["fixes"], without_loss)["takes"], "settings");
}

#[test]
fn a_file_that_is_safe_as_it_is_gets_no_fix_that_rejects_the_higher_load() {
    let advice = json(
        "pools.front = { kind = 'fixed', core = 12 }
         pools.back = { kind = 'fixed', core = 5 }
         permits.reader = 9
         tasks.query.pool = 'front'
         tasks.query.steps = [{ acquire = 'reader' }, { submit = 'shard', count = 3 }, { wait = 'get' }]
         tasks.shard = { pool = 'back', steps = [{ acquire = 'reader' }] }
         clients.request.steps = [{ submit = 'query' }, { wait = 'get' }]",
    );
    let lossy = advice["loses_work"].as_array().unwrap();
    assert!(
        lossy.iter().any(|it| it["reason"] == "back may reject tasks at the load that would hang")
    );
    let fixes = titles(&advice["fixes"]);
    assert!(
        fixes.iter().all(|it| !it.contains("queue") || it.contains("caller-runs")),
        "{fixes:?}"
    );
    assert_eq!(
        fixes.iter().filter(|it| it.contains("permits of reader from")).count(),
        1,
        "{fixes:?}"
    );
}

#[test]
fn a_lock_stays_a_lock_and_a_split_is_named() {
    for (permits, count) in [(1, "1"), (50, "'all'")] {
        let advice = json(&format!(
            "pools.api = {{ core = 6, queue = 'unbounded' }}
             permits.lock = {permits}
             tasks.call = {{ pool = 'api', steps = [{{ acquire = 'lock' }}] }}
             tasks.token.pool = 'api'
             clients.request = {{ count = 12, steps = [{{ submit = 'call' }}, {{ wait = 'get' }}] }}
             clients.renewer.steps = [
                 {{ acquire = 'lock', count = {count} }}, {{ submit = 'token' }}, {{ wait = 'get' }},
             ]"
        ));
        let all = ["fixes", "loses_work", "rejected"].map(|list| titles(&advice[list])).concat();
        assert!(all.iter().all(|title| !title.contains("permits of lock")), "{all:?}");
        let release = entry(&advice["fixes"], "Release lock before waiting in renewer");
        assert!(release["cost"][1].as_str().unwrap().starts_with("splits the transaction"));
        assert_ne!(release, &advice["fixes"][0]);
    }
}

#[test]
fn a_fix_that_time_outs_undo_ranks_lower_and_says_so() {
    let text = data("pdf-pipeline.toml");
    let advice = json(&text);
    let cap = "Cap concurrent requests at 1, with a semaphore";
    assert_eq!(entry(&advice["fixes"], cap)["with_timeouts"], "deadlock");
    let at_any_load =
        advice["fixes"].as_array().unwrap().iter().filter(|it| it["any_load"] == true);
    let outcomes: Vec<&Value> = at_any_load.map(|it| &it["with_timeouts"]).collect();
    assert_eq!(outcomes[0], "safe");
    assert!(outcomes.is_sorted_by_key(|it| *it != "safe"), "{outcomes:?}");
    assert!(run(&text, &[]).1.contains("The service can hang again if waits time out."));
}

#[test]
fn a_fix_that_rejects_work_at_a_higher_load_says_so_and_ranks_lower() {
    let text = "pools.work = { kind = 'spring', core = 8, max = 8, queue = 100 }
        tasks.page = { pool = 'work', steps = [{ submit = 'part' }, { wait = 'get' }] }
        tasks.part.pool = 'work'
        clients.request = { count = 20, steps = [{ submit = 'page' }, { wait = 'get' }] }";
    let advice = json(text);
    let workers = entry(&advice["fixes"], "Raise the workers of work from 8 to 101");
    assert_eq!(json!([workers["any_load"], workers["overload"]["pools"]]), json!([true, ["work"]]));
    let lossless = workers["overload"]["loses_none_up_to"].as_u64().unwrap();
    let sentence =
        format!("Safe at any load, but work may reject tasks above {lossless} requests at once.");
    assert!(run(text, &[]).1.contains(&sentence));
    let sheds_at = |load| {
        let fixed = with_load(&parse(workers["scenario"].as_str().unwrap()), load);
        !counting::may_shed(&fixed, &ample()).is_empty()
    };
    assert_eq!([sheds_at(lossless), sheds_at(lossless + 1)], [false, true]);

    let fixes = advice["fixes"].as_array().unwrap().iter();
    let best = fixes.filter(|it| it["any_load"] == true && it["with_timeouts"] == "safe");
    let loads = best.map(|it| it["overload"]["loses_none_up_to"].as_u64().unwrap_or(u64::MAX));
    let loads: Vec<_> = loads.collect();
    assert!(loads[0] == u64::MAX && loads.is_sorted_by(|a, b| a >= b), "{loads:?}");
}
