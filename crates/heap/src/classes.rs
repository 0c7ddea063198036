//! Size classes, 32 to each power of two, and which of them have a free range.

const STEP_BITS: u32 = 5;
pub(crate) const CLASSES: usize = 64 << STEP_BITS;
const WORDS: usize = CLASSES / 64;

/// A longer range is never in a lower class.
#[inline]
pub(crate) fn class_of(len: u64) -> usize {
    let shift = (len | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift << STEP_BITS) as usize + (len >> shift) as usize) % CLASSES
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClassSet {
    /// One bit for each word that is not zero.
    summary: u64,
    words: [u64; WORDS],
}

impl ClassSet {
    #[inline]
    pub fn insert(&mut self, class: usize) {
        let word = class / 64 % WORDS;
        self.words[word] |= 1 << (class % 64);
        self.summary |= 1 << word;
    }

    /// Takes a condition because the caller's is too erratic to branch on.
    #[inline]
    pub fn remove_if(&mut self, class: usize, condition: bool) {
        let word = class / 64 % WORDS;
        self.words[word] &= !(u64::from(condition) << (class % 64));
        self.summary &= !(u64::from(self.words[word] == 0) << word);
    }

    /// The lowest member that is at least `class`.
    #[inline]
    pub fn at_least(&self, class: usize) -> Option<usize> {
        let word = class / 64 % WORDS;
        let near = self.words[word] & u64::MAX << (class % 64);
        let later = self.summary & (u64::MAX << 1) << word;
        if near | later == 0 {
            return None;
        }
        let far = later.trailing_zeros() as usize % WORDS;
        let (word, bits) =
            core::hint::select_unpredictable(near != 0, (word, near), (far, self.words[far]));
        Some((word * 64 + bits.trailing_zeros() as usize) % CLASSES)
    }

    /// The highest member that is less than `class`.
    #[inline]
    pub fn below(&self, class: usize) -> Option<usize> {
        let last = class.checked_sub(1)?;
        let near = self.words[last / 64] & u64::MAX >> (63 - last % 64);
        if near != 0 {
            return Some(last / 64 * 64 + near.ilog2() as usize);
        }
        let word = (self.summary & ((1 << (last / 64)) - 1)).checked_ilog2()? as usize;
        Some(word * 64 + self.words[word].ilog2() as usize)
    }
}
