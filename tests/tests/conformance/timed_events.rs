use std::time::Duration;

use crate::rig::Rig;

pub fn times_follow_the_order_of_the_stream(device: &impl Rig) {
    let events = [(); 3].map(|()| device.create_timed_event().unwrap());
    // SAFETY: the handles are alive until they are destroyed, and the fills lie in the block.
    device.with_block(1 << 20, |stream, block| unsafe {
        for event in events {
            device.fill(stream, block, 1 << 20, 1).unwrap();
            device.record(event, stream).unwrap();
        }
        device.synchronize_event(events[2]).unwrap();
        let between = |from: usize, to: usize| device.elapsed(events[from], events[to]).unwrap();
        assert!(between(0, 2) >= between(0, 1).max(between(1, 2)));
        assert_eq!([between(1, 1), between(2, 0)], [Duration::ZERO; 2]);
        events.into_iter().for_each(|event| device.destroy_event(event).unwrap());
    });
}

pub fn only_timed_and_recorded_events_have_a_time(device: &impl Rig) {
    let [timed, unrecorded] = [(); 2].map(|()| device.create_timed_event().unwrap());
    let plain = device.create_event().unwrap();
    // SAFETY: the handles are alive until they are destroyed.
    device.with_block(256, |stream, _| unsafe {
        [timed, plain].into_iter().for_each(|event| device.record(event, stream).unwrap());
        device.synchronize_stream(stream).unwrap();
        assert!(device.elapsed(timed, plain).is_err());
        assert!(device.elapsed(timed, unrecorded).is_err());
        assert!(device.elapsed(timed, timed).is_ok());
        [timed, unrecorded, plain].into_iter().for_each(|e| device.destroy_event(e).unwrap());
    });
}
