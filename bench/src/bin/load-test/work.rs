//! What a document costs: real buffers, and arithmetic on every byte of them.

use std::hint::black_box;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

/// Images in a document.
pub const IMAGES: usize = 8;
/// An image as it is uploaded.
pub const ENCODED_BYTES: usize = 128 << 10;
/// An image decoded: 512 by 512 pixels of 4 bytes.
pub const BITMAP_BYTES: usize = 1 << 20;
/// An image as it goes into the finished document.
pub const SCALED_BYTES: usize = 64 << 10;

/// The bytes of one image.
pub type Image = Vec<u8>;

/// A request's body, in memory of its own.
pub fn upload() -> Vec<Image> {
    static IMAGE: LazyLock<Image> = LazyLock::new(|| {
        (0..ENCODED_BYTES as u32).map(|i| (i.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect()
    });
    (0..IMAGES).map(|_| black_box(&*IMAGE).clone()).collect()
}

/// Decodes an image with a predictive filter, and scales it down.
pub fn render(encoded: Image) -> Image {
    let mut previous = 0_u8;
    let unfilter = |&delta: &u8| {
        previous = (previous / 2).wrapping_add(delta).rotate_left(1);
        previous
    };
    let mut bitmap = Vec::with_capacity(BITMAP_BYTES);
    bitmap.extend(encoded.iter().cycle().take(BITMAP_BYTES).map(unfilter));
    let mean =
        |bytes: &[u8]| bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>() / bytes.len();
    black_box(&bitmap).chunks(BITMAP_BYTES / SCALED_BYTES).map(|bytes| mean(bytes) as u8).collect()
}

/// Puts the finished document together.
pub fn assemble(images: Vec<Image>) {
    assert_eq!(black_box(images.concat()).len(), IMAGES * SCALED_BYTES, "an image was lost");
}

/// Documents a second when each core works through whole documents, with no pool.
pub fn capacity(cores: usize, window: Duration) -> f64 {
    let rate_of_one = || {
        let (start, mut documents) = (Instant::now(), 0.0);
        while start.elapsed() < window {
            assemble(upload().into_iter().map(render).collect());
            documents += 1.0;
        }
        documents / start.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(rate_of_one)).collect();
        threads.into_iter().map(|thread| thread.join().expect("the work does not panic")).sum()
    })
}
