//! The races of a shared budget. Run with `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;
use vramkit_core::{Direct, Stream};
use vramkit_scratch::{Budget, Workspace};
use vramkit_sim::SimDevice;

/// A budget of 1000 bytes, and two holders of it.
fn holders() -> (Budget, [Workspace<Direct<SimDevice>>; 2]) {
    let stream = Stream::new(Direct::new(SimDevice::default())).unwrap();
    let budget = Budget::shared(1000);
    let holders = [(); 2].map(|()| budget.workspace(&stream));
    (budget, holders)
}

#[test]
fn one_of_two_takers_gets_the_last_bytes() {
    loom::model(|| {
        let (budget, [mut ours, mut theirs]) = holders();
        let rival = thread::spawn(move || (theirs.reserve(600).is_ok(), theirs));
        let we_won = ours.reserve(600).is_ok();
        let (they_won, _theirs) = rival.join().unwrap();
        assert_ne!(we_won, they_won);
        assert_eq!(budget.in_use(), Some(600));
    });
}

#[test]
fn a_refused_request_never_crowds_out_one_that_fits() {
    loom::model(|| {
        let (budget, [mut ours, mut theirs]) = holders();
        ours.reserve(600).unwrap();
        let greedy = thread::spawn(move || theirs.reserve(500).is_ok());
        ours.reserve(1000).unwrap();
        assert!(!greedy.join().unwrap());
        assert_eq!(budget.in_use(), Some(1000));
    });
}

#[test]
fn a_taker_follows_the_operation_whose_bytes_it_gets() {
    loom::model(|| {
        let (budget, [mut ours, mut theirs]) = holders();
        #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads are not the system's")]
        let turn = Arc::new(UnsafeCell::new(()));
        theirs.reserve(1000).unwrap();
        let their_turn = turn.clone();
        let leaver = thread::spawn(move || {
            their_turn.with_mut(|_| ());
            drop(theirs);
        });
        if ours.reserve(1000).is_ok() {
            turn.with_mut(|_| ());
        }
        leaver.join().unwrap();
        assert_eq!(budget.in_use(), Some(ours.capacity()));
    });
}
