//! Random requests and drops, beside sums that are too simple to be wrong.

use proptest::collection::vec;
use proptest::prelude::*;
use vramkit_core::{Direct, Stream};
use vramkit_scratch::Budget;
use vramkit_sim::SimDevice;

use crate::refusal;

/// Holders below this are operations, and this one is a workspace.
const WORKSPACE: usize = 3;

proptest! {
    #[test]
    fn a_request_is_granted_exactly_when_both_limits_allow(
        shared in 0..3000u64,
        each in 0..2000u64,
        moves in vec((0..=WORKSPACE, proptest::option::weighted(0.8, 0..900u64)), 0..60),
    ) {
        let stream = Stream::new(Direct::new(SimDevice::default()))?;
        let budget = Budget::shared(shared).with_limit(each);
        let mut operations = [(); WORKSPACE].map(|()| budget.scratch(&stream));
        let mut workspace = budget.workspace(&stream);
        let mut held = [0; WORKSPACE + 1];
        for (who, request) in moves {
            let room = (each - held[who]).min(shared - held.iter().sum::<u64>());
            match (operations.get_mut(who), request) {
                (Some(scratch), None) => *scratch = budget.scratch(&stream),
                (None, None) => workspace.release(),
                (Some(scratch), Some(bytes)) if bytes <= room => {
                    scratch.allocate(bytes)?;
                    held[who] += bytes;
                }
                (Some(scratch), Some(bytes)) => {
                    prop_assert_eq!(refusal(scratch.allocate(bytes)).remaining, room);
                }
                (None, Some(bytes)) if bytes <= held[who] + room => {
                    workspace.reserve(bytes)?;
                    held[who] = held[who].max(bytes);
                }
                (None, Some(bytes)) => {
                    prop_assert_eq!(refusal(workspace.reserve(bytes)).remaining, held[who] + room);
                }
            }
            if request.is_none() {
                held[who] = 0;
            }
            let [a, b, c] = operations.each_ref().map(|scratch| scratch.total());
            prop_assert_eq!([a, b, c, workspace.capacity()], held);
            prop_assert_eq!(budget.in_use(), Some(held.iter().sum()));
            prop_assert_eq!(Some(stream.allocator().usage().live), budget.in_use());
        }
    }
}
