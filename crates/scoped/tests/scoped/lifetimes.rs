//! Random adds, claims, releases and ends, beside a model that says which buffers must be live.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use vramkit_scoped::{Layout, Slab, Steps};

use crate::{buffers, plain_stream};

#[derive(Clone, Debug)]
enum Move {
    Add { id: u64, fields: u64, spare: usize },
    Claim { id: u64 },
    Release(Index),
    End,
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        4 => (0..8u64, 1..4u64, 0..2usize)
            .prop_map(|(id, fields, spare)| Move::Add { id, fields, spare }),
        12 => (0..12u64).prop_map(|id| Move::Claim { id }),
        4 => any::<Index>().prop_map(Move::Release),
        1 => Just(Move::End),
    ]
}

proptest! {
    #[test]
    fn a_buffer_lives_exactly_while_a_claim_is_expected_or_held(
        moves in vec((0..2u64, any_move()), 0..120),
    ) {
        let (stream, steps) = (plain_stream(), Steps::new());
        // For each step and id: its slab, and whether it can be claimed.
        let mut ids = BTreeMap::new();
        let (mut expected, mut held) = (Vec::new(), Vec::new());
        for (step, next) in moves {
            match next {
                Move::Add { id, fields, spare } => {
                    let claims = (fields as usize - spare).max(1);
                    let layout = Layout::<u8>::new(vec![1; fields as usize])?.expecting(claims)?;
                    let is_free = (id..=id + fields).all(|id| !ids.contains_key(&(step, id)));
                    let added = steps.step(step).add(id, Slab::new(&stream, &layout)?);
                    prop_assert_eq!(added.is_ok(), is_free);
                    if is_free {
                        let slab = expected.len();
                        ids.extend((id..=id + fields).map(|own| ((step, own), (slab, own > id))));
                        expected.push(claims);
                    }
                }
                Move::Claim { id } => {
                    let claim = steps.step(step).claim::<u8>(id, 1);
                    if let Some(&(slab, true)) = ids.get(&(step, id)) {
                        held.push((slab, claim?));
                        ids.insert((step, id), (slab, false));
                        expected[slab] -= 1;
                        ids.retain(|_, (slab, _)| expected[*slab] > 0);
                    } else {
                        prop_assert!(claim.is_err());
                    }
                }
                Move::Release(_) if held.is_empty() => {}
                Move::Release(index) => drop(held.swap_remove(index.index(held.len()))),
                Move::End => {
                    steps.end(step);
                    ids.retain(|&(of, _), _| of != step);
                }
            }
            let live = ids.values().map(|entry| entry.0).chain(held.iter().map(|claim| claim.0));
            prop_assert_eq!(buffers(&stream), BTreeSet::from_iter(live).len() as u64);
        }
        drop((steps, held));
        prop_assert_eq!(buffers(&stream), 0);
    }
}
