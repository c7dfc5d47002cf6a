use std::thread;

use crate::{find, prove};

#[test]
fn flume_delivers_two_messages_in_order() {
    prove(|| {
        let (sender, receiver) = flume::bounded(1);
        thread::spawn(move || (1..=2).for_each(|number| sender.send(number).unwrap()));
        assert_eq!(receiver.iter().collect::<Vec<_>>(), [1, 2]);
    });
}

#[test]
fn a_flume_receiver_that_keeps_a_sender_hangs() {
    find("deadlock", "", || {
        let (sender, receiver) = flume::unbounded();
        sender.send(()).unwrap();
        receiver.iter().for_each(drop);
    });
}

#[test]
fn async_channel_delivers_a_message() {
    prove(|| {
        let (sender, receiver) = async_channel::bounded(1);
        thread::spawn(move || sender.send_blocking(7).unwrap());
        assert_eq!(futures_executor::block_on(receiver.recv()), Ok(7));
    });
}

#[test]
fn tokio_channel_delivers_a_message() {
    prove(|| {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        thread::spawn(move || sender.blocking_send(7).unwrap());
        assert_eq!(poolproof_harness::block_on(receiver.recv()), Some(7));
    });
}
