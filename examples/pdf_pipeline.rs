//! The PDF pipeline with completion callbacks: 2 workers, a queue of 2, CallerRuns, real threads.

use std::error::Error;

use poolproof::sync::Std;
use poolproof::{Handle, Policy, Pool, Spawner};

const DOCUMENTS: u64 = 1000;
const IMAGES: u64 = 4;

fn render_image(document: u64, image: u64) -> Vec<u8> {
    (0..4096).map(|pixel| (pixel ^ document ^ image) as u8).collect()
}

/// Submits the images and returns, which frees the worker. The last image to end assembles the
/// document.
fn render_document(pool: &Spawner<Std>, document: u64) -> Handle<Vec<u8>, Std> {
    let images = (0..IMAGES).map(|image| pool.spawn(move || render_image(document, image)));
    pool.all(images).then(|images| images.concat())
}

fn main() -> Result<(), Box<dyn Error>> {
    let pool = Pool::builder().workers(2).queue(2).policy(Policy::CallerRuns).build_on::<Std>()?;
    let sizes = (0..DOCUMENTS).map(|document| {
        let spawner = pool.spawner();
        pool.spawn(move || render_document(&spawner, document)).flatten().then(|pdf| pdf.len())
    });
    let bytes: usize = pool.all(sizes).wait()?.iter().sum();
    assert_eq!(bytes as u64, DOCUMENTS * IMAGES * 4096);

    let stats = pool.stats();
    println!("{DOCUMENTS} documents, {bytes} bytes, on {} workers", stats.largest);
    println!(
        "{} tasks ran in their caller, and {} waits had to help",
        stats.ran_in_caller, stats.helped
    );
    Ok(())
}

#[cfg(not(loom))]
#[test]
fn it_runs() {
    main().unwrap();
}
