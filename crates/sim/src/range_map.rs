use std::collections::BTreeMap;
use std::ops::Range;

/// Values on disjoint ranges. Cutting a range in two gives each half a clone of its value.
pub(crate) struct RangeMap<V>(BTreeMap<u64, (u64, V)>);

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V: Clone> RangeMap<V> {
    /// The entries that overlap `range`, clipped to it.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let straddling =
            self.0.range(..range.start).next_back().filter(|(_, (end, _))| *end > range.start);
        straddling
            .into_iter()
            .chain(self.0.range(range.clone()))
            .map(move |(&start, (end, value))| (start.max(range.start)..range.end.min(*end), value))
    }

    /// Keeps the values within `range` that `keep` accepts. It may change them.
    pub fn retain(&mut self, range: Range<u64>, mut keep: impl FnMut(&mut V) -> bool) {
        self.cut(range.start);
        self.cut(range.end);
        self.0.extract_if(range, |_, (_, value)| !keep(value)).for_each(drop);
    }

    /// Makes `value` the only one on `range`.
    pub fn replace(&mut self, range: Range<u64>, value: V) {
        self.retain(range.clone(), |_| false);
        self.0.insert(range.start, (range.end, value));
    }

    /// Gives a value to each part of `range` that has none.
    pub fn fill_gaps(&mut self, range: Range<u64>, value: impl Fn() -> V) {
        let (mut gaps, mut next) = (Vec::new(), range.start);
        let end = range.end..range.end;
        for taken in self.overlapping(range).map(|(taken, _)| taken).chain([end]) {
            if next < taken.start {
                gaps.push((next, (taken.start, value())));
            }
            next = taken.end;
        }
        self.0.extend(gaps);
    }

    fn cut(&mut self, at: u64) {
        if let Some((_, (end, value))) = self.0.range_mut(..at).next_back()
            && *end > at
        {
            let tail = (std::mem::replace(end, at), value.clone());
            self.0.insert(at, tail);
        }
    }
}
