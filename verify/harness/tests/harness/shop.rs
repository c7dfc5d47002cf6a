use poolproof::Pool;
use poolproof::sync::{Arc, Mutex};

pub fn shop(keep_connection: bool) {
    let pool = Pool::builder().workers(1).build().unwrap();
    let connection = Arc::new(Mutex::new(Vec::new()));

    let for_cleanup = Arc::clone(&connection);
    pool.spawn(move || for_cleanup.lock().unwrap().clear());

    let mut held = connection.lock().unwrap();
    held.push("order");
    let invoice = pool.spawn(|| 42);
    if !keep_connection {
        drop(held);
    }
    assert_eq!(invoice.blocking_get(), Ok(42));
}
