use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use vramkit_timing::{Cache, Candidate, Failure, Miss, Outcome, TuneError, Tuner};

use crate::{h100, timed};

type Run = Result<Duration, Failure>;

fn micros(count: u64) -> Run {
    Ok(Duration::from_micros(count))
}

fn never(index: usize) -> Run {
    Err(Failure::Fatal(format!("{index} was run")))
}

fn needing(workspaces: &[u64]) -> Vec<Candidate> {
    (0..).zip(workspaces).map(|(id, &workspace)| Candidate::new(id, workspace)).collect()
}

fn tuner() -> Tuner {
    Tuner::new(Cache::new(h100()))
}

fn stored(tuner: &Tuner, id: u64) -> Outcome {
    tuner.cache().lookup("k").unwrap().get(&id.into()).unwrap().clone()
}

#[test]
fn one_tuning_answers_smaller_budgets_and_a_larger_one_times_only_the_rest() {
    let (tuner, candidates) = (tuner(), needing(&[0, 10, 100]));
    let up_to_10 = |index| if index < 2 { micros([9, 5][index]) } else { never(index) };
    assert_eq!(tuner.tune("k", 99, &candidates, up_to_10), Ok(1));
    assert_eq!(tuner.tune("k", 9, &candidates, never), Ok(0));
    assert_eq!((tuner.known("k", 100, &candidates), tuner.cache().best("k", 100)), (None, None));
    let the_rest = |index| if index == 2 { micros(3) } else { never(index) };
    assert_eq!(tuner.tune("k", 100, &candidates, the_rest), Ok(2));
    assert_eq!(tuner.tune("k", 100, &candidates[..2], never), Ok(1));
}

#[test]
fn a_hit_follows_the_caller_s_list_and_a_new_candidate_is_timed() {
    let (tuner, mut candidates) = (tuner(), needing(&[0, 8, 0]));
    assert_eq!(tuner.tune("k", 8, &candidates, |index| micros([9, 3, 6][index])), Ok(1));
    candidates.swap(0, 1);
    assert_eq!(tuner.tune("k", 8, &candidates, never), Ok(0));
    candidates[0].workspace = 9;
    assert_eq!(tuner.tune("k", 8, &candidates, never), Ok(2));
    candidates[1].id = "new".into();
    assert_eq!(tuner.tune("k", 9, &candidates, |_| micros(1)), Ok(1));
}

#[test]
fn close_rivals_run_often_and_clear_losers_twice() {
    let mut runs = [0; 4];
    let run = |index: usize| {
        runs[index] += 1;
        micros([900, 101, 100, 500][index])
    };
    assert_eq!(tuner().tune("k", 8, &needing(&[0, 8, 8, 8]), run), Ok(2));
    assert_eq!(runs, [2, 31, 31, 2]);
}

#[test]
fn neither_a_cold_start_nor_one_disturbed_run_costs_the_win() {
    for slow_run in [1, 2] {
        let (tuner, mut runs) = (tuner(), 0);
        let run = |index| {
            runs += 1;
            micros(if index == 1 {
                200
            } else if runs == slow_run {
                9000
            } else {
                100
            })
        };
        assert_eq!(tuner.tune("k", 0, &needing(&[0, 0]), run), Ok(0));
        assert_eq!(stored(&tuner, 0), timed(100, 0));
    }
}

#[test]
fn failures_and_panics_end_nothing_and_only_lasting_ones_are_stored() {
    let (tuner, candidates) = (tuner(), needing(&[0; 4]));
    let run = |index| match index {
        0 => Err(Failure::Lasting("unsupported".into())),
        1 => Err(Failure::Passing("out of memory".into())),
        2 => panic!("a bug"),
        _ => micros(7),
    };
    assert_eq!(tuner.tune("k", 0, &candidates, run), Ok(3));
    assert_eq!(stored(&tuner, 0), Outcome::Failed("unsupported".into()));
    assert_eq!(tuner.tune("k", 0, &candidates, never), Ok(3));
    assert_eq!(tuner.known("k", 0, &candidates), Some(3));

    let next = Tuner::new(tuner.cache().clone());
    let run = |index| if matches!(index, 1 | 2) { micros(5 - index as u64) } else { never(index) };
    assert_eq!(next.tune("k", 0, &candidates, run), Ok(2));
}

#[test]
fn with_no_usable_candidate_the_error_says_why_and_the_next_call_tries_again() {
    let (tuner, candidates) = (tuner(), needing(&[0, 64]));
    let error = tuner.tune("k", 8, &candidates, |_| panic!("a bug")).unwrap_err().to_string();
    assert!(
        error.ends_with("8 bytes of workspace; 0: panicked: a bug; 1: needs 64 bytes"),
        "{error}"
    );
    assert_eq!(tuner.tune("k", 8, &candidates, |_| micros(1)), Ok(0));
    assert!(matches!(tuner.tune("k", 8, &[], never), Err(TuneError::NoCandidate { .. })));
    let twins = [Candidate::new("a", 0), Candidate::new("a", 1)];
    assert_eq!(tuner.tune("k", 8, &twins, never), Err(TuneError::RepeatedId("a".into())));
}

#[test]
fn a_fatal_failure_stores_nothing() {
    let tuner = tuner();
    let run = |index| if index == 0 { Err(Failure::Lasting("no".into())) } else { never(index) };
    assert!(matches!(tuner.tune("k", 0, &needing(&[0, 0]), run), Err(TuneError::Stopped { .. })));
    assert_eq!(tuner.cache().lookup("k"), Err(Miss::Unknown));
}

#[test]
fn deterministic_mode_takes_the_first_that_works_whatever_the_times_and_free_memory() {
    let (tuner, candidates) = (tuner().deterministic(true), needing(&[99, 0, 0, 0]));
    let full = |_| Err(Failure::Passing("out of memory".into()));
    assert!(matches!(tuner.tune("k", 0, &candidates, full), Err(TuneError::Stopped { .. })));
    let run = |index| match index {
        1 => Err(Failure::Lasting("no".into())),
        2 => micros(9),
        _ => never(index),
    };
    assert_eq!(tuner.tune("k", 0, &candidates, run), Ok(2));
    assert_eq!(tuner.cache().best("k", 0), None);
    tuner.cache().record("k", [(3, timed(1, 0))]);
    assert_eq!(tuner.tune("k", 0, &candidates, never), Ok(2));
}

#[test]
fn many_threads_tune_one_key_once() {
    let (tuner, runs, start) = (tuner(), AtomicU32::new(0), Barrier::new(16));
    let run = |_| {
        thread::yield_now();
        micros(runs.fetch_add(1, Relaxed).into())
    };
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                start.wait();
                assert_eq!(tuner.tune("k", 0, &needing(&[0]), run), Ok(0));
            });
        }
    });
    assert_eq!(runs.into_inner(), 2);
}

#[test]
fn other_keys_do_not_wait_for_a_tuning() {
    let (tuner, candidates) = (&tuner(), &needing(&[0]));
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            tuner.tune("slow", 0, candidates, |_| {
                let _ = (began.send(()), released.recv());
                micros(1)
            })
        });
        has_begun.recv().unwrap();
        assert_eq!(tuner.known("slow", 0, candidates), None);
        for key in 0..200 {
            assert_eq!(tuner.tune(&key.to_string(), 0, candidates, |_| micros(1)), Ok(0));
        }
        drop(release);
    });
}
