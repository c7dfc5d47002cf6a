//! Counting on cases whose answers are known.

use poolproof_verify::decide::{SafeUpTo, counting};

use crate::{ample, data, large_cases, parse, requests};

#[test]
fn the_bound_is_exact_on_every_large_case() {
    for (name, scenario, deadlocks_at) in large_cases() {
        let t = std::time::Instant::now();
        let (bound, proof) =
            counting::safe_up_to(&scenario, requests(&scenario), &ample()).unwrap();
        println!("{name} {bound:?} {:?} {:#?}", t.elapsed(), proof.reasons);
        let expected = deadlocks_at.map_or(SafeUpTo::Any, |load| SafeUpTo::Load(load - 1));
        assert_eq!(bound, expected, "{name}");
        let at_own_load = counting::prove(&scenario, &ample()).map(|proof| proof.any_load);
        assert_eq!(at_own_load.ok(), deadlocks_at.is_none().then_some(true), "{name}");
    }
}

#[test]
fn proves_most_safe_small_cases_and_no_other() {
    let (mut safe, mut proved) = (0, 0);
    for line in data("small.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = case["scenario"].as_str().unwrap();
        let is_proved = counting::prove(&parse(text), &ample()).is_ok();
        assert!(!is_proved || case["verdict"] == "safe", "{text}");
        safe += u32::from(case["verdict"] == "safe");
        proved += u32::from(is_proved);
    }
    println!("proved {proved} of {safe}");
    assert!(proved * 10 >= safe * 8, "proved {proved} of {safe}");
}
