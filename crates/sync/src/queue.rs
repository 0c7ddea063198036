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
        #[cfg(not(loom))]
        return self.items.pop();
        #[cfg(loom)]
        return self.items.lock().pop_front();
    }
}

/// A first-in, first-out queue of a fixed capacity, whose oldest item makes room for the newest.
#[derive(Debug)]
pub struct Ring<T> {
    #[cfg(not(loom))]
    items: crossbeam_queue::ArrayQueue<T>,
    #[cfg(loom)]
    items: (crate::Mutex<VecDeque<T>>, usize),
}

impl<T> Ring<T> {
    /// An empty queue with room for `capacity` items.
    pub fn new(capacity: std::num::NonZeroUsize) -> Self {
        #[cfg(not(loom))]
        return Self { items: crossbeam_queue::ArrayQueue::new(capacity.get()) };
        #[cfg(loom)]
        return Self { items: (Default::default(), capacity.get()) };
    }

    /// Adds an item at the back, and gives the one that had to go for it.
    #[inline]
    pub fn push(&self, item: T) -> Option<T> {
        #[cfg(not(loom))]
        return self.items.force_push(item);
        #[cfg(loom)]
        {
            let mut items = self.items.0.lock();
            items.push_back(item);
            (items.len() > self.items.1).then(|| items.pop_front())?
        }
    }

    /// Takes the item at the front.
    pub fn pop(&self) -> Option<T> {
        #[cfg(not(loom))]
        return self.items.pop();
        #[cfg(loom)]
        return self.items.0.lock().pop_front();
    }
}
