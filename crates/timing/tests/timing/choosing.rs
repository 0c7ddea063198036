use vramkit_timing::{Cache, Miss, Outcome, Platform, Results, Standing, Timings, Votes};

use crate::{h100, timed};

#[test]
fn the_fastest_that_fits_wins_and_the_fallback_needs_no_workspace() {
    let failed = Outcome::Failed("no".into());
    let results = Results::from_iter([
        (0, timed(9, 0)),
        (1, timed(5, 4096)),
        (2, timed(3, 65536)),
        (3, failed),
    ]);
    assert_eq!(results.fastest(65536).unwrap().id, "2");
    assert_eq!(results.fastest(65535).unwrap().id, "1");
    assert_eq!(results.fallback().unwrap().id, "0");
    assert_eq!(Results::from_iter([(1, timed(5, 1))]).fallback(), None);
}

#[test]
fn ties_go_to_less_workspace_and_then_the_lower_id() {
    let results = Results::from_iter([(1, timed(5, 8)), (10, timed(5, 4)), (9, timed(5, 4))]);
    assert_eq!(results.fastest(8).unwrap().id, "9");
}

#[test]
fn a_budget_that_an_untimed_candidate_fits_is_a_miss() {
    let cache = Cache::new(h100());
    cache.record("k", [(0, timed(9, 0)), (1, Outcome::Untimed { workspace: 100 })]);
    assert_eq!(cache.best("k", 99).unwrap().id, "0");
    assert_eq!(cache.best("k", 100), None);
}

#[test]
fn results_answer_only_for_their_own_platform() {
    let on = |device: &str, library: &str| Platform::new(device, library);
    let mut all = Timings::new();
    for (device, winner) in [("G1", 7), ("G2", 3)] {
        let cache = Cache::new(on(device, "v1"));
        cache.record("k", [3, 7].map(|id| (id, timed(if id == winner { 1 } else { 2 }, 0))));
        all.merge(&cache.snapshot());
    }
    let cache = |device, library| Cache::holding(on(device, library), all.clone());
    assert_eq!(cache("G1", "v1").best("k", 0).unwrap().id, "7");
    assert_eq!(cache("G2", "v1").best("k", 0).unwrap().id, "3");
    assert_eq!((cache("G3", "v1").best("k", 0), cache("G1", "v2").best("k", 0)), (None, None));
    let devices = vec!["G1".into(), "G2".into()];
    assert_eq!(cache("G3", "v1").lookup("k"), Err(Miss::OtherDevice(devices)));
    assert_eq!(cache("G1", "v2").lookup("k"), Err(Miss::OtherLibrary(vec!["v1".into()])));
    assert_eq!(cache("G1", "v1").lookup("other"), Err(Miss::Unknown));
    assert_eq!(cache("G3", "v1").snapshot(), all);
}

#[test]
fn a_leader_is_final_at_the_threshold() {
    let votes = Votes::new(2.try_into().unwrap());
    let (leading, last) = (|id: &str| Standing::Leading(id.into()), Standing::Final("b".into()));
    let standings = ["a", "b", "b", "b", "a"].map(|winner| votes.cast("k", winner));
    assert_eq!(standings, [leading("a"), Standing::Open, leading("b"), last.clone(), last]);
    assert_eq!(Votes::default().cast("k", "a"), Standing::Final("a".into()));
}

#[test]
fn endless_disagreement_ends_with_the_last_vote_and_for_that_key_alone() {
    let votes = Votes::new(2.try_into().unwrap());
    votes.cast("quiet", "a");
    for vote in 1..=20 {
        let standing = votes.cast("busy", vote % 2);
        assert_eq!(standing == Standing::Final(0.into()), vote == 20);
    }
    assert_eq!(votes.cast("quiet", "b"), Standing::Open);
    assert_eq!(votes.standing("busy"), Standing::Final(0.into()));
}
