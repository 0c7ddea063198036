//! Random calls against a B-tree.

use std::collections::BTreeMap;

use proptest::prelude::*;
use vramkit_heap::Marks;

const PLACES: u64 = 1000;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    /// There are enough marks to split runs, and long enough removals to empty some.
    #[test]
    fn marks_agree_with_a_tree(calls in prop::collection::vec((0..PLACES, 0..PLACES, 0..400), 2000)) {
        let (mut marks, mut tree) = (Marks::default(), BTreeMap::new());
        for (at, other, kind) in calls {
            if kind > 0 {
                marks.insert(at, kind);
                tree.insert(at, kind);
            } else {
                let (low, high) = (at.min(other), at.max(other));
                let mut removed = Vec::from_iter(tree.extract_if(low..=high, |_, _| true));
                while let Some(value) = marks.pop_within(low, high) {
                    prop_assert_eq!(Some(value), removed.pop().map(|(_, value)| value));
                }
                prop_assert!(removed.is_empty());
            }
            let floor = tree.range(..=other).next_back().map(|(&at, value)| (at, value));
            prop_assert_eq!(marks.floor(other), floor);
        }
    }
}
