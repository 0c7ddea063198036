use proptest::prelude::*;
use vramkit_core::{Alignment, Device, RawStream};
use vramkit_sim::{FRESH_BYTE, Fault, Lag, SimDevice};

use crate::gpu::{Gpu, past};

const STREAM: RawStream = RawStream::LEGACY;

#[test]
fn fresh_memory_is_not_zero_even_where_memory_was_zeroed_before() {
    let gpu = Gpu::lagging();
    for _ in 0..2 {
        let at = gpu.allocate_plain(64).unwrap();
        assert_eq!(gpu.read(STREAM, at, 64), [FRESH_BYTE; 64]);
        gpu.fill(STREAM, at, 64, 0).unwrap();
        gpu.free_plain(at).unwrap();
    }
    assert_ne!(FRESH_BYTE, 0);
}

#[test]
fn a_whole_device_can_be_filled_and_copied() {
    let (gpu, half) = (Gpu::lagging(), 40 << 30);
    let [from, to] = [(); 2].map(|()| gpu.allocate_plain(half).unwrap());
    gpu.fill(STREAM, from, half, 9).unwrap();
    gpu.write(STREAM, past(from, half - 2), &[1, 2]);
    gpu.copy(STREAM, from, to, half).unwrap();
    assert_eq!(gpu.read(STREAM, past(to, half - 4), 4), [9, 9, 1, 2]);
    assert_eq!(gpu.available_bytes().unwrap(), 0);
}

#[test]
fn a_missing_wait_gives_wrong_data() {
    for waits in [true, false] {
        let gpu = Gpu::lagging();
        let ([reader, writer], source, copy) =
            (gpu.streams(), gpu.mapped_page(), gpu.mapped_page());
        gpu.write(writer, source, &[1]);
        gpu.copy(reader, source, copy, 1).unwrap();
        if waits {
            gpu.order(reader, writer);
        }
        gpu.write(writer, source, &[2]);
        assert_eq!(gpu.read(reader, copy, 1), [if waits { 1 } else { 2 }]);
        assert_eq!(gpu.faults().contains(&Fault::ReusedTooEarly { at: source }), !waits);
    }
}

const SIZE: u64 = 1024;

#[derive(Clone, Debug)]
enum Step {
    Fill(u8),
    Write(u8),
    CopyFrom(u64),
}

fn steps() -> impl Strategy<Value = Vec<(Step, u64, u64)>> {
    let step = prop_oneof![
        any::<u8>().prop_map(Step::Fill),
        any::<u8>().prop_map(Step::Write),
        (0..SIZE).prop_map(Step::CopyFrom),
    ];
    proptest::collection::vec((step, 0..SIZE, 0..SIZE / 2), 0..40)
}

proptest! {
    #[test]
    fn pages_hold_what_a_plain_vector_would(steps in steps(), lag in 0..5u64) {
        let unit = Alignment::of_bytes::<256>();
        let gpu = Gpu(SimDevice::builder().granularity(unit).lag(Lag::Launches(lag)).build());
        let base = gpu.reserve(SIZE).unwrap();
        for offset in (0..SIZE).step_by(256) {
            gpu.map(past(base, offset), 256, gpu.create_page(256).unwrap()).unwrap();
        }
        gpu.grant_access(base, SIZE, 0).unwrap();

        let mut model = vec![FRESH_BYTE; SIZE as usize];
        for (step, to, len) in steps {
            let len = len.min(SIZE - to);
            let target = &mut model[to as usize..][..len as usize];
            match step {
                Step::Fill(value) => {
                    target.fill(value);
                    gpu.fill(STREAM, past(base, to), len, value).unwrap();
                }
                Step::Write(first) => {
                    for (index, byte) in target.iter_mut().enumerate() {
                        *byte = first.wrapping_add(index as u8);
                    }
                    gpu.write(STREAM, past(base, to), target);
                }
                Step::CopyFrom(from) => {
                    let len = len.min(SIZE - from).min(from.abs_diff(to));
                    model.copy_within(from as usize..(from + len) as usize, to as usize);
                    gpu.copy(STREAM, past(base, from), past(base, to), len).unwrap();
                }
            }
        }
        prop_assert_eq!(gpu.read(STREAM, base, model.len()), model);
        gpu.assert_no_faults();
    }
}
