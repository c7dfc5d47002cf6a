//! Blocking work from async code, with back-pressure that never blocks the runtime's thread.
#![cfg_attr(loom, allow(unused, reason = "tokio does not build under `--cfg loom`"))]

use std::error::Error;

use poolproof::{Pool, Spawner, TaskError};

fn checksum(page: u64) -> u64 {
    (0..10_000).fold(page, |sum, byte| sum.wrapping_mul(31) ^ byte)
}

async fn serve(pool: Spawner, document: u64) -> Result<usize, TaskError> {
    let pages = pool.named("page");
    let render = move || pages.map(0..8, |page| checksum(8 * document + page));
    // The first await is for room in the pool, and the second for the result.
    let sums = pool.named("document").submit_async(render).await?.await??;
    Ok(sums.len())
}

#[cfg(loom)]
fn main() {}

#[cfg(not(loom))]
fn main() -> Result<(), Box<dyn Error>> {
    let pool = Pool::builder().backlog(16).build()?;
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let requests: tokio::task::JoinSet<_> =
            (0..500).map(|number| serve(pool.spawner(), number)).collect();
        let pages: usize = requests.join_all().await.into_iter().sum::<Result<_, _>>()?;
        assert_eq!(pages, 500 * 8);
        println!("{pages} pages on {} workers", pool.stats().largest);
        Ok(())
    })
}

#[cfg(not(loom))]
#[test]
fn it_runs() {
    main().unwrap();
}
