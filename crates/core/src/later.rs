use std::mem::ManuallyDrop;
use std::thread;
use std::time::Duration;

/// Drops `value` on a thread of its own, once `ready` says so.
///
/// This is for destructors that may not call the driver now, as the driver gives no notice of a
/// capture's end. If no thread can be had, the value is leaked.
pub fn drop_when<T: Send + 'static>(
    value: T,
    mut ready: impl FnMut(&mut T) -> bool + Send + 'static,
) {
    let value = ManuallyDrop::new(value);
    let _ = thread::Builder::new().name("vramkit-drop".into()).spawn(move || {
        let mut value = ManuallyDrop::into_inner(value);
        let mut pause = Duration::from_micros(100);
        while !ready(&mut value) {
            thread::sleep(pause);
            pause = Duration::from_millis(50).min(2 * pause);
        }
    });
}
