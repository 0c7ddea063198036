//! Reading a dict of candidates, which is most of the cost of a tuning that hits.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString};
use vramkit_timing::Candidate;

/// The last dict that was read. Programs pass the same objects again and again, and those need not
/// be decoded and hashed anew.
#[derive(Default)]
pub struct Candidates {
    list: Vec<Candidate>,
    /// Each one's name, and its workspace if that is an object which cannot change.
    objects: Vec<(Py<PyString>, Option<Py<PyInt>>)>,
}

impl Candidates {
    /// Takes each name and its workspace, in the dict's order.
    pub fn read(&mut self, dict: &Bound<'_, PyDict>) -> PyResult<()> {
        if self.has_objects_of(dict) {
            return Ok(());
        }
        let mut count = 0;
        for (name, object) in dict {
            let (workspace, object) = (object.extract()?, object.cast_into_exact().ok());
            let object = object.map(Bound::unbind);
            if self.objects.get(count).is_some_and(|(known, _)| known.is(&name)) {
                (self.list[count].workspace, self.objects[count].1) = (workspace, object);
            } else {
                self.truncate(count);
                let name = name.cast_into::<PyString>()?;
                self.list.push(Candidate::new(name.to_str()?, workspace));
                self.objects.push((name.unbind(), object));
            }
            count += 1;
        }
        self.truncate(count);
        Ok(())
    }

    /// Unlike the safe iterator, this counts no references.
    fn has_objects_of(&self, dict: &Bound<'_, PyDict>) -> bool {
        let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
        dict.len() == self.objects.len()
            && self.objects.iter().all(|(name, workspace)| {
                // SAFETY: the thread has Python's lock, and nothing runs that changes the dict.
                unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) };
                key == name.as_ptr() && workspace.as_ref().is_some_and(|it| it.as_ptr() == value)
            })
    }

    fn truncate(&mut self, count: usize) {
        self.list.truncate(count);
        self.objects.truncate(count);
    }

    pub fn list(&self) -> &[Candidate] {
        &self.list
    }

    pub fn name<'py>(&self, py: Python<'py>, index: usize) -> Bound<'py, PyString> {
        self.objects[index].0.bind(py).clone()
    }
}
