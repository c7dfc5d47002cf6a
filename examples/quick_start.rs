//! Tasks that wait for their own subtasks, on a pool too small to hold them all.

use poolproof::{Pool, TaskError};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = Pool::builder().workers(2).queue(2).build()?;
    let documents = (1..=8).map(|document| {
        let spawner = pool.spawner();
        pool.spawn(move || {
            let images = (1..=3).map(|image| spawner.spawn(move || document * image));
            // This wait runs any image that is still queued, so it cannot hang the pool.
            Ok::<u32, TaskError>(spawner.all(images).wait()?.iter().sum())
        })
    });
    for size in pool.all(documents).wait()? {
        println!("{} kB", size?);
    }
    Ok(())
}

#[cfg(not(loom))]
#[test]
fn it_runs() {
    main().unwrap();
}
