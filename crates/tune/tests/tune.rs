//! The device tuner, on a pool on a simulated device.

use std::time::Duration;

use vramkit_core::{Device, DevicePtr, Stream};
use vramkit_pool::Pool;
use vramkit_scratch::Budget;
use vramkit_sim::{Call, CaptureMode, Lag, SimDevice};
use vramkit_timing::{Cache, Candidate, Failure, Miss, Outcome, Platform, Tuner};
use vramkit_tune::{DeviceTuner, Error, Problem};

const MIB: u64 = 1 << 20;

struct Rig {
    device: SimDevice,
    stream: Stream<Pool<SimDevice>>,
    tuner: DeviceTuner,
    /// Fastest first.
    candidates: Vec<Candidate>,
}

impl Rig {
    fn new(pool_mib: u64) -> Self {
        let device = SimDevice::builder().lag(Lag::UntilWaitedFor).build();
        let pool = Pool::builder(device.clone()).limit(pool_mib * MIB).build().unwrap();
        let cache = Cache::new(Platform::new(&device.info().name, "kernels 1"));
        let candidates = (0..).zip([900, 100, 0]).map(|(id, mib)| Candidate::new(id, mib * MIB));
        let (stream, tuner) = (pool.stream().unwrap(), DeviceTuner::new(Tuner::new(cache)));
        Self { device, stream, tuner, candidates: candidates.collect() }
    }

    /// Each launch takes its candidate's time, and then does `also`.
    fn tune_with(
        &self,
        budget_mib: u64,
        mut also: impl FnMut(usize, DevicePtr) -> Result<(), Failure>,
    ) -> Result<usize, Error> {
        let problem = Problem { key: "k", candidates: &self.candidates, default: 2 };
        let budget = Budget::per_operation(budget_mib * MIB);
        self.tuner.tune(&self.stream, &budget, problem, |index, workspace| {
            self.device.launch_for(self.stream.raw(), Duration::from_micros(10 << index));
            also(index, workspace)
        })
    }

    fn tune(&self, budget_mib: u64) -> usize {
        self.tune_with(budget_mib, |_, _| Ok(())).unwrap()
    }

    fn known(&self, budget_mib: u64) -> usize {
        self.tune_with(budget_mib, |_, _| Err(Failure::Fatal("it was timed".into()))).unwrap()
    }

    fn stored(&self, id: u64) -> Outcome {
        self.tuner.cache().lookup("k").unwrap().get(&id.into()).unwrap().clone()
    }
}

#[test]
fn a_greedy_candidate_is_refused_without_growing_the_pool() {
    let rig = Rig::new(1024);
    assert_eq!(rig.tune(128), 1);
    assert!(rig.device.counters().peak_held_bytes <= 128 * MIB);
    let time = Duration::from_micros(20);
    assert_eq!(rig.stored(1), Outcome::Timed { time, workspace: 100 * MIB });
    assert_eq!(rig.stream.allocator().usage().live, 0);

    let before = rig.device.counters();
    assert_eq!((rig.known(128), rig.known(0)), (1, 2));
    assert_eq!(rig.device.counters(), before);
    assert_eq!(rig.tune(1024), 0);
    rig.device.assert_no_faults();
}

#[test]
fn a_candidate_that_writes_outside_its_workspace_is_stored_as_failed() {
    let rig = Rig::new(1024);
    let overrun = |index: usize, at: DevicePtr| {
        if let Some(&stray) = [at.0 + 900 * MIB, at.0.wrapping_sub(1)].get(index) {
            // SAFETY: the byte lies in a guard band, which nothing else uses.
            unsafe { rig.device.fill(rig.stream.raw(), DevicePtr(stray), 1, 0) }.unwrap();
        }
        Ok(())
    };
    assert_eq!(rig.tune_with(1024, overrun).unwrap(), 2);
    assert_eq!(rig.stored(0), Outcome::Failed("it wrote past its workspace".into()));
    assert_eq!(rig.stored(1), Outcome::Failed("it wrote before its workspace".into()));
}

#[test]
fn wider_bands_catch_a_write_further_out() {
    let mut rig = Rig::new(1024);
    rig.tuner = rig.tuner.guard_bands(MIB);
    let overrun = |index: usize, at: DevicePtr| {
        if index == 0 {
            // SAFETY: the byte is the first of a guard band, which nothing else uses.
            unsafe { rig.device.fill(rig.stream.raw(), DevicePtr(at.0 - MIB), 1, 0) }.unwrap();
        }
        Ok(())
    };
    assert_eq!(rig.tune_with(1024, overrun).unwrap(), 1);
}

#[test]
fn a_lack_of_memory_and_a_panic_are_not_stored_and_leak_nothing() {
    let rig = Rig::new(256);
    let chosen = rig.tune_with(1024, |index, _| if index == 1 { panic!("a bug") } else { Ok(()) });
    assert_eq!((chosen.unwrap(), rig.known(1024)), (2, 2));
    assert!([0, 1].iter().all(|&id| matches!(rig.stored(id), Outcome::Untimed { .. })));
    assert_eq!(rig.stream.allocator().usage().live, 0);
    let device = rig.device.clone();
    drop(rig);
    assert_eq!(device.counters().objects.events, 0);
}

#[test]
fn in_a_capture_a_miss_gives_the_default_and_a_hit_the_winner() {
    let rig = Rig::new(1024);
    let in_capture = || {
        rig.device.begin_capture(rig.stream.raw(), CaptureMode::Global).unwrap();
        let chosen = rig.known(128);
        assert!(rig.device.end_capture(rig.stream.raw()).is_ok());
        chosen
    };
    assert_eq!(in_capture(), 2);
    assert_eq!(rig.tuner.cache().lookup("k"), Err(Miss::Unknown));
    assert_eq!((rig.tune(128), in_capture()), (1, 1));
}

#[test]
fn a_lost_device_is_not_blamed_on_the_candidates() {
    let rig = Rig::new(1024);
    let lose = |_, _| {
        rig.device.shut_down();
        Err(Failure::Lasting("execution failed".into()))
    };
    assert!(matches!(rig.tune_with(128, lose), Err(Error::Core(error)) if error.is_final()));
    assert_eq!(rig.tuner.cache().lookup("k"), Err(Miss::Unknown));
}

#[test]
fn no_failed_driver_call_leaves_a_wrong_result() {
    for nth in 1.. {
        let rig = Rig::new(1024);
        rig.device.fail_nth_of(Call::ALL, nth);
        let _either = rig.tune_with(128, |_, _| Ok(()));
        rig.device.stop_failing();
        let tuner = DeviceTuner::new(Tuner::new(rig.tuner.cache().clone()));
        let rig = Rig { tuner, ..rig };
        assert_eq!(rig.tune(128), 1);
        if rig.device.counters().injected_failures == 0 {
            break;
        }
    }
}

#[test]
fn misuse_is_an_error_that_names_it() {
    let mut rig = Rig::new(1024);
    let mut inner = String::new();
    let nested = |_, _| {
        inner = rig.tune_with(0, |_, _| Ok(())).unwrap_err().to_string();
        Ok(())
    };
    assert_eq!(rig.tune_with(0, nested).unwrap(), 2);
    assert!(inner.contains("within a launch"), "{inner}");

    let error = |rig: &Rig| rig.tune_with(0, |_, _| Ok(())).unwrap_err().to_string();
    rig.candidates.pop();
    assert_eq!(error(&rig), "the default is 2, but the last index is 1");
    rig.tuner = DeviceTuner::new(Tuner::new(Cache::new(Platform::new("G2", "kernels 1"))));
    assert!(error(&rig).starts_with("the cache is for \"G2\""));
}

#[test]
fn the_child_of_a_fork_does_not_reach_the_cache() {
    let rig = Rig::new(64);
    rig.tune(0);
    rig.device.pretend_fork();
    assert!(rig.tune_with(0, |_, _| Ok(())).unwrap_err().to_string().contains("fork"));
}

#[test]
fn the_child_of_a_fork_makes_no_driver_call() {
    for count in [0, 3] {
        let mut rig = Rig::new(64);
        rig.candidates.truncate(count);
        rig.device.pretend_fork();
        assert!(rig.tune_with(0, |_, _| Ok(())).unwrap_err().to_string().contains("fork"));
        rig.device.assert_no_faults();
    }
}
