//! What errors and debug output say.

use std::io::ErrorKind;

use poolproof::{AllFailed, ConfigError, Policy, RejectReason, Rejected, TaskError};

use crate::support::*;

#[test]
fn errors_name_their_cause() {
    let pool = pool(1, 1, Policy::Abort);
    let panicked = |text| pool.spawn(move || fail::<()>(text)).wait().unwrap_err();
    assert_eq!(panicked("no ink"), panicked("no ink"));
    assert_ne!(panicked("no ink"), panicked("no paper"));

    let cases: [(&dyn std::error::Error, &str); 7] = [
        (&panicked("no ink"), "the task panicked: no ink"),
        (&TaskError::Evicted, "the task was evicted from the queue by a newer one"),
        (
            &Rejected { reason: RejectReason::ShutDown, task: () },
            "the task was rejected: the pool is shut down",
        ),
        (
            &AllFailed { errors: vec![TaskError::Cancelled, TaskError::Drained] },
            "all 2 tasks failed; first, the task was cancelled",
        ),
        (&AllFailed { errors: Vec::new() }, "there were no tasks to run"),
        (&ConfigError::MaxBelowCore { core: 3, max: 2 }, "max (2) is below core (3)"),
        (
            &ConfigError::SpawnFailed(ErrorKind::OutOfMemory),
            "a worker thread could not start (out of memory)",
        ),
    ];
    for (error, text) in cases {
        assert_eq!(error.to_string(), text);
    }
    assert_eq!(format!("{:?}", panicked("no ink")), r#"Panicked("no ink")"#);
}
