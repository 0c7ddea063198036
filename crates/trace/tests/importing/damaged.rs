//! A quick version of the targets in `fuzz`.

use proptest::prelude::*;
use proptest::sample::Index;

use crate::{data, rmm, soundness};

const TRACE: &str = "op;id;bytes;stream;label\nstep\nalloc;0;4096;0;\"a\"\nuse;0;;9\nfree;0;;\n";

proptest! {
    #![proptest_config(ProptestConfig::with_cases(5000))]

    #[test]
    fn a_damaged_file_is_refused_or_gives_a_sound_job(
        kind in 0..4,
        damage in prop::collection::vec((0..4, any::<Index>(), any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut file = match kind {
            0 => data("protocol-2.pickle"),
            1 => data("protocol-5.pickle"),
            2 => rmm::LOG.into(),
            _ => TRACE.into(),
        };
        for (how, at, from, byte) in damage {
            let (at, from) = (at.index(file.len()), from.index(file.len()));
            let piece = file[from..file.len().min(from + usize::from(byte % 48))].to_vec();
            match how {
                0 => file[at] = byte,
                1 => file[at] = file[from],
                2 => _ = file.remove(at),
                _ => drop(file.splice(at..at, piece)),
            }
        }
        soundness::check(&file);
    }
}
