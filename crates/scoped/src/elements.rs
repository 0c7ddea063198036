use vramkit_core::{Allocator, DevicePtr, Error, Pod, Stream};

use crate::Result;

/// Elements that one stream has at a time, and their copies from and to the host.
///
/// # Safety
///
/// After `hand_to`, the stream may read and write `count` elements at the address that it gave.
pub unsafe trait Elements<T: Pod, A: Allocator> {
    fn count(&self) -> usize;

    fn hand_to(&mut self, stream: &Stream<A>) -> Result<DevicePtr>;

    fn upload(&mut self, stream: &Stream<A>, values: &[T]) -> Result<()> {
        if values.len() != self.count() {
            let why = format!("the slice has {} elements, not {}", values.len(), self.count());
            return Err(Error::invalid(why).into());
        }
        let to = self.hand_to(stream)?;
        // SAFETY: there are as many elements, and the stream has just been handed them.
        Ok(unsafe { stream.write(values, to) }?)
    }

    fn download(&mut self, stream: &Stream<A>) -> Result<Vec<T>> {
        let from = self.hand_to(stream)?;
        // SAFETY: there are as many elements, and the stream has just been handed them.
        Ok(unsafe { stream.read_vec(from, self.count()) }?)
    }
}
