//! The `tracing` feature.

use tracing::subscriber::set_global_default;
use tracing::{Span, info_span};

use crate::support::*;

#[test]
fn a_task_runs_in_the_span_in_which_it_was_submitted() {
    set_global_default(tracing_subscriber::registry()).unwrap();
    let name = || Span::current().metadata().map(|span| span.name());
    let (pool, seen) = (default_pool(2), Log::default());
    info_span!("request").in_scope(|| {
        let (one, many) = (seen.clone(), seen.clone());
        pool.execute(move || one.push(name())).unwrap();
        pool.execute_all([move || many.push(name())]).unwrap();
        seen.push(pool.spawn(name).wait().unwrap());
        pool.map(0..50, |_| seen.push(name())).unwrap();
    });
    pool.wait_idle();
    assert_eq!(seen.take(), [Some("request"); 53]);
    assert_eq!(pool.spawn(name).wait(), Ok(None));
}
