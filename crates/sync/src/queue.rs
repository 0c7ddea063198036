#[cfg(loom)]
use std::collections::VecDeque;

/// An unbounded first-in, first-out queue that any thread may push to without waiting.
#[derive(Debug)]
pub struct Queue<T> {
    #[cfg(not(loom))]
    items: crossbeam_queue::SegQueue<T>,
    // loom cannot see inside crossbeam, so it gets a queue with the same guarantees.
    #[cfg(loom)]
    items: crate::Mutex<VecDeque<T>>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: Default::default() }
    }
}

impl<T> Queue<T> {
    /// Adds an item at the back.
    pub fn push(&self, item: T) {
        #[cfg(not(loom))]
        self.items.push(item);
        #[cfg(loom)]
        self.items.lock().push_back(item);
    }

    /// Takes the item at the front.
    pub fn pop(&self) -> Option<T> {
        // Popping from an empty queue costs a full fence, and looking does not.
        #[cfg(not(loom))]
        return if self.items.is_empty() { None } else { self.items.pop() };
        #[cfg(loom)]
        return self.items.lock().pop_front();
    }
}
