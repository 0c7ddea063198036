/// A sparse vector clock: for each line of work, the last launch that comes before some point.
#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<(usize, u64)>);

impl Clock {
    pub fn entries(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().copied()
    }

    pub fn includes(&self, line: usize, launch: u64) -> bool {
        self.position(line).is_ok_and(|index| self.0[index].1 >= launch)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.entries().all(|(line, launch)| self.includes(line, launch))
    }

    pub fn include(&mut self, line: usize, launch: u64) {
        match self.position(line) {
            Ok(index) => self.0[index].1 = self.0[index].1.max(launch),
            Err(index) => self.0.insert(index, (line, launch)),
        }
    }

    pub fn join(&mut self, other: &Self) {
        let mut index = 0;
        for (line, launch) in other.entries() {
            index += self.0[index..].iter().take_while(|own| own.0 < line).count();
            match self.0.get_mut(index) {
                Some(own) if own.0 == line => own.1 = own.1.max(launch),
                _ => self.0.insert(index, (line, launch)),
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(usize, u64) -> bool) {
        self.0.retain(|&(line, launch)| keep(line, launch));
    }

    fn position(&self, line: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&line, |entry| entry.0)
    }
}
