use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

thread_local!(static CURRENT: RefCell<Label> = const { RefCell::new(Label(None)) });

/// What a thread is allocating for, such as `model/layer 3`. Wrappers note it beside each block.
///
/// Scopes nest, and each thread has its own. Allocators that want no label pay nothing for it.
///
/// ```
/// use vramkit_core::Label;
///
/// let label = Label::scope("model", || Label::scope("layer 3", Label::current));
/// assert_eq!(label.as_str(), "model/layer 3");
/// assert_eq!(Label::current(), Label::default());
///
/// // Another thread can carry on under the same label.
/// let worker = std::thread::spawn(move || label.apply(|| Label::current().to_string()));
/// assert_eq!(worker.join().unwrap(), "model/layer 3");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(Option<Arc<str>>);

impl Label {
    /// The calling thread's label. Outside every scope it is the default, which is empty.
    pub fn current() -> Self {
        Self::with_current(Self::clone)
    }

    /// Lends the calling thread's label to `read`, which saves counting a reference.
    ///
    /// # Panics
    ///
    /// If `read` opens a scope or applies a label.
    #[inline]
    pub fn with_current<T>(mut read: impl FnMut(&Self) -> T) -> T {
        CURRENT.try_with(|current| read(&current.borrow())).unwrap_or_else(|_| read(&Self(None)))
    }

    /// Runs `action` with `name` added to the thread's label.
    pub fn scope<T>(name: impl fmt::Display, action: impl FnOnce() -> T) -> T {
        let path = match Self::current().0 {
            Some(outer) => format!("{outer}/{name}"),
            None => name.to_string(),
        };
        Self((!path.is_empty()).then(|| path.into())).apply(action)
    }

    /// Runs `action` with this as the thread's whole label.
    pub fn apply<T>(&self, action: impl FnOnce() -> T) -> T {
        struct Outer(Label);
        impl Drop for Outer {
            fn drop(&mut self) {
                self.0.swap_with_current();
            }
        }
        let mut outer = Outer(self.clone());
        outer.0.swap_with_current();
        action()
    }

    /// The names of the scopes, outermost first, with `/` between them.
    #[inline]
    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    /// The label of the scope around this one, if there is one.
    pub fn outer(&self) -> Option<Self> {
        let (outer, _) = self.as_str().rsplit_once('/')?;
        (!outer.is_empty()).then(|| Self(Some(outer.into())))
    }

    fn swap_with_current(&mut self) {
        // A thread that is exiting may have no label any more.
        let _ = CURRENT.try_with(|current| std::mem::swap(self, &mut current.borrow_mut()));
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_deref().unwrap_or("no label"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_ends_its_scope() {
        Label::scope("outer", || {
            let panicked = std::panic::catch_unwind(|| Label::scope("inner", || panic!("failed")));
            assert!(panicked.is_err());
            assert_eq!(Label::current().as_str(), "outer");
        });
    }
}
