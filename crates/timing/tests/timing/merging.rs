use std::time::{Duration, UNIX_EPOCH};

use proptest::collection::vec;
use proptest::prelude::*;
use vramkit_timing::{Outcome, Platform, Registry, Results, Timings};

use crate::{h100, problems, timed};

/// Drawn from so few values that most merges have clashes.
fn timings() -> impl Strategy<Value = Timings> {
    let outcome = prop_oneof![
        "[ab0]".prop_map(|reason| Outcome::Failed(reason.into())),
        (0..3u64, 0..3u64).prop_map(|(time, workspace)| timed(time, workspace)),
        (0..3u64).prop_map(|workspace| Outcome::Untimed { workspace }),
        Just(Outcome::Timed { time: Duration::MAX, workspace: u64::MAX }),
    ];
    let problem = ("[gh]", "[12]", "[kl]", 0..3u64, vec((0..4u64, outcome), 0..5));
    vec(problem, 0..8).prop_map(|problems| {
        let mut timings = Timings::new();
        for (device, library, key, second, outcomes) in problems {
            let date = UNIX_EPOCH + Duration::from_secs(second);
            let results = Results::from_iter(outcomes).dated(date);
            timings.insert(&Platform::new(device, library), &key, &results);
        }
        timings
    })
}

fn merged(a: &Timings, b: &Timings) -> Timings {
    let mut both = a.clone();
    both.merge(b);
    both
}

proptest! {
    #[test]
    fn merging_is_commutative(a in timings(), b in timings()) {
        prop_assert_eq!(merged(&a, &b), merged(&b, &a));
        prop_assert_eq!(merged(&a, &b).to_bytes(), merged(&b, &a).to_bytes());
    }

    #[test]
    fn merging_is_associative(a in timings(), b in timings(), c in timings()) {
        prop_assert_eq!(merged(&merged(&a, &b), &c), merged(&a, &merged(&b, &c)));
    }

    #[test]
    fn merging_is_idempotent(a in timings(), b in timings()) {
        prop_assert_eq!(&merged(&a, &a), &a);
        prop_assert_eq!(merged(&merged(&a, &b), &b), merged(&a, &b));
    }

    #[test]
    fn bytes_keep_everything(a in timings()) {
        prop_assert_eq!(Timings::from_bytes(&a.to_bytes()), Ok(a));
    }

    /// As another program's writer might get them wrong.
    #[test]
    fn bad_records_with_a_good_checksum_are_refused_or_sound(
        a in timings(), place: prop::sample::Index, byte in 0..8u8,
    ) {
        let mut bytes = a.to_bytes();
        let (header, body) = bytes.split_at_mut(28);
        *place.get_mut(body) = byte;
        header[24..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        if let Ok(read) = Timings::from_bytes(&bytes) {
            prop_assert_eq!(Timings::from_bytes(&read.to_bytes()), Ok(read));
        }
    }
}

#[test]
fn a_clash_goes_to_a_failure_then_the_lower_time_then_less_workspace() {
    let (failed, untimed) = (Outcome::Failed("no".into()), Outcome::Untimed { workspace: 0 });
    let ranked = [failed, timed(5, 0), timed(5, 1), timed(7, 0), untimed];
    for pair in ranked.windows(2) {
        let mut timings = Timings::new();
        pair.iter().for_each(|outcome| timings.record(&h100(), "k", [(1, outcome.clone())]));
        assert_eq!(timings.lookup(&h100(), "k").unwrap().get(&1.into()), Some(&pair[0]));
    }
}

#[test]
fn writers_that_looked_up_together_keep_each_other_s_results() {
    let registry = Registry::new();
    let mut copies = [registry.lookup("conv"), registry.lookup("conv")];
    assert!(registry.names().is_empty());
    for (copy, key) in copies.iter_mut().zip(["k1", "k2"]) {
        copy.merge(&problems(key, 1));
        registry.upsert("conv", copy);
        copy.merge(&problems("after the upsert", 1));
    }
    assert_eq!((registry.lookup("conv").len(), registry.names()), (2, vec!["conv".into()]));
    assert!(Registry::global().lookup("conv").is_empty());
}

#[test]
fn opaque_caches_merge_by_the_caller_s_function_and_survive_its_failure() {
    let registry = Registry::new();
    let join = |a: &[u8], b: &[u8]| Ok::<_, ()>([a, b].concat());
    registry.upsert_opaque("trt", &h100(), b"a", join).unwrap();
    registry.upsert_opaque("trt", &h100(), b"b", join).unwrap();
    assert_eq!(registry.upsert_opaque("trt", &h100(), b"c", |_, _| Err("no")), Err("no"));
    assert_eq!(registry.lookup_opaque("trt", &h100()).unwrap(), b"ab");
    assert_eq!(registry.lookup_opaque("trt", &Platform::new("A100", "cuDNN 9.14")), None);
}
