use std::sync::mpsc::{Receiver, channel};

use vramkit_check::{Checked, CheckedBuilder, Damage, Finding, Side};
use vramkit_core::{Allocator, Device, DevicePtr, Stream};
use vramkit_pool::Pool;
use vramkit_sim::{Lag, Objects, SimDevice};

pub const MIB: usize = 1 << 20;

pub type SimPool = Pool<SimDevice>;

/// A checked pool of 64 MiB on a device whose work lags.
pub struct Rig {
    pub gpu: SimDevice,
    pub checked: Checked<SimPool>,
    pub findings: Receiver<Finding>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(set: impl FnOnce(CheckedBuilder<SimPool>) -> CheckedBuilder<SimPool>) -> Self {
        let gpu = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
        let pool = Pool::builder(gpu.clone()).limit(64 * MIB as u64).build().unwrap();
        let (checked, findings) = listening(set(Checked::builder(pool)));
        Self { gpu, checked, findings }
    }

    pub fn stream(&self) -> Stream<Checked<SimPool>> {
        self.checked.stream().unwrap()
    }

    pub fn check(&self) -> Vec<(Side, u64)> {
        places(&self.checked.check().unwrap())
    }

    /// Drops the last handle, and gives every finding that was not yet received.
    #[track_caller]
    pub fn finish(self) -> Vec<Finding> {
        drop(self.checked);
        self.gpu.assert_no_faults();
        assert_eq!(self.gpu.counters().objects, Objects::default());
        self.findings.try_iter().collect()
    }
}

pub fn listening<A: Allocator>(builder: CheckedBuilder<A>) -> (Checked<A>, Receiver<Finding>) {
    let (sender, findings) = channel();
    let builder = builder.on_finding(move |finding| sender.send(finding.clone()).unwrap_or(()));
    (builder.build().unwrap(), findings)
}

pub fn places(damage: &[Damage]) -> Vec<(Side, u64)> {
    damage.iter().map(|damage| (damage.side, damage.offset)).collect()
}

/// Queues a write of one byte, as a faulty kernel would.
pub fn poke<A: Allocator>(stream: &Stream<A>, base: DevicePtr, offset: i64) {
    let at = DevicePtr(base.0.wrapping_add_signed(offset));
    // SAFETY: each test aims at a block, its bands or the quarantine, which are all mapped.
    unsafe { stream.allocator().device().fill(stream.raw(), at, 1, 0x11) }.unwrap();
}

/// Reads one byte of a block that may have been freed.
pub fn peek<A: Allocator>(stream: &Stream<A>, at: DevicePtr) -> u8 {
    let mut byte = [0];
    // SAFETY: each test aims at a block that is live, in quarantine or kept for a graph.
    unsafe { stream.read(at, &mut byte) }.unwrap();
    byte[0]
}
