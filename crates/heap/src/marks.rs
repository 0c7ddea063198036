use alloc::vec::Vec;

/// A run that reaches this length is halved, which bounds what one change moves.
const RUN: usize = 128;

/// Values at addresses, found from any address up to the next mark.
///
/// It is a list of short sorted runs. With the few dozen marks that a pool mostly has, that is
/// quicker than a B-tree: a miss takes a tenth less time.
#[derive(Clone, Debug)]
pub struct Marks<V> {
    /// Only a sole run may be empty.
    runs: Vec<Vec<(u64, V)>>,
}

impl<V> Default for Marks<V> {
    fn default() -> Self {
        Self { runs: alloc::vec![Vec::new()] }
    }
}

impl<V> Marks<V> {
    /// The last mark at or below `at`.
    #[inline]
    pub fn floor(&self, at: u64) -> Option<(u64, &V)> {
        let (run, index) = self.after(at);
        self.runs[run].get(index.checked_sub(1)?).map(|(at, value)| (*at, value))
    }

    /// Sets the mark at `at`.
    #[inline]
    pub fn insert(&mut self, at: u64, value: V) {
        let (run, index) = self.after(at);
        let marks = &mut self.runs[run];
        match marks[..index].last_mut() {
            Some(last) if last.0 == at => last.1 = value,
            _ => marks.insert(index, (at, value)),
        }
        if marks.len() == RUN {
            let upper = marks.split_off(RUN / 2);
            self.runs.insert(run + 1, upper);
        }
    }

    /// Removes the last mark from `low` to `high`, both included.
    #[inline]
    pub fn pop_within(&mut self, low: u64, high: u64) -> Option<V> {
        let (run, index) = self.after(high);
        let marks = &mut self.runs[run];
        let last = index.checked_sub(1).filter(|&last| marks[last].0 >= low)?;
        let (_, value) = marks.remove(last);
        if marks.is_empty() && self.runs.len() > 1 {
            self.runs.remove(run);
        }
        Some(value)
    }

    /// The run where `at` belongs, and how many of its marks are at or below `at`.
    #[inline]
    fn after(&self, at: u64) -> (usize, usize) {
        let run = self.runs[1..].partition_point(|marks| marks[0].0 <= at);
        (run, self.runs[run].iter().take_while(|&&(other, _)| other <= at).count())
    }
}
