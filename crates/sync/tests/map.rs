//! What the map promises to one thread.
#![cfg(not(loom))]

use vramkit_sync::Map;

#[test]
fn the_first_value_of_a_key_stays_unless_it_is_replaced() {
    let map = Map::default();
    assert_eq!(map.get_or_insert_with(1, || "first", |value| *value), "first");
    assert_eq!(map.get_or_insert_with(1, || "third", |value| *value), "first");
    assert_eq!(map.insert(1, "fourth"), Some("first"));
    assert_eq!(map.with(&1, |value| *value), Some("fourth"));
    assert_eq!(map.with(&2, |value| *value), None);
}

#[test]
fn an_entry_leaves_only_when_the_closure_says_so() {
    let map = Map::default();
    map.insert(1, 1);
    map.with_mut(&1, |count| *count += 1);
    let release = |count: &mut u32| {
        *count -= 1;
        *count == 0
    };
    assert_eq!(map.remove_if(&1, release), None);
    let mut entries = vec![];
    map.for_each(|&key, &count| entries.push((key, count)));
    assert_eq!(entries, [(1, 1)]);
    assert_eq!(map.remove_if(&1, release), Some(0));
    assert_eq!((map.remove(&1), map.is_empty()), (None, true));
}
