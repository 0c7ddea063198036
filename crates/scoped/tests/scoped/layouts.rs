use proptest::collection::vec;
use proptest::prelude::*;
use vramkit_core::Alignment;
use vramkit_pool::Pool;
use vramkit_scoped::{Layout, Slab};

use crate::{assert_fails, buffers, lagging, plain_stream};

const LINE: Alignment = Alignment::of_bytes::<64>();

#[test]
fn impossible_layouts_are_refused() {
    assert_fails!(Layout::<f32>::new([]), NoFields);
    assert_fails!(Layout::<f32>::new([1, usize::MAX]), Overflow { field: 1 });
    assert_fails!(Layout::<u8>::new([usize::MAX]), Overflow { field: 0 });
    assert_fails!(Layout::<u8>::new([1 << 63, 1 << 63, 1]), Overflow { field: 1 });
    assert_fails!(
        Layout::<u8>::at_offsets([(0, 65), (64, 1), (512, 1)], LINE),
        Overlap { field: 1 }
    );
    assert_fails!(Layout::<u8>::at_offsets([(0, 1), (32, 1)], LINE), Misplaced { field: 1 });
    assert_fails!(Layout::<[f32; 3]>::new([1]), ElementSize { element_bytes: 12, .. });
    assert_fails!(Layout::<f32>::aligned([1], Alignment::ANY), ElementSize { .. });
    assert_fails!(Layout::<()>::new([1]), ElementSize { .. });
    for claims in [0, 3] {
        let layout = Layout::<f32>::new([1, 1]).unwrap();
        assert_fails!(layout.expecting(claims), ExpectedClaims { fields: 2, .. });
    }
}

#[test]
fn gaps_between_placed_fields_are_padding() {
    let layout = Layout::<u8>::at_offsets([(64, 64), (192, 0), (256, 1)], LINE).unwrap();
    assert_eq!(Vec::from_iter(layout.padding()), [0..64, 128..256, 257..320]);
}

#[test]
fn a_buffer_must_hold_the_layout() {
    let (stream, layout) = (plain_stream(), Layout::<u8>::new([64]).unwrap());
    let small = stream.unspecified::<u8>(32).unwrap();
    assert_fails!(Slab::in_buffer(small, &layout), BufferTooSmall { needed: 64, bytes: 32 });
    assert_eq!(buffers(&stream), 0);

    let slab = Slab::in_buffer(stream.upload(&[0x0101_0101u32; 100]).unwrap(), &layout).unwrap();
    assert_eq!(slab.claim(0, 64).unwrap().to_vec(&stream).unwrap(), [1; 64]);
}

#[test]
fn the_base_has_the_alignment_of_the_layout() {
    let stream = Pool::new(lagging()).unwrap().stream().unwrap();
    let alignment = Alignment::of_bytes::<4096>();
    let layout = Layout::<u8>::aligned([1], alignment).unwrap();
    let buffers = [(); 2].map(|()| stream.zeroed::<u8>(4096 + 512).unwrap());
    let odd = buffers.into_iter().find(|buffer| !alignment.divides(buffer.ptr().0)).unwrap();
    let _filler = stream.zeroed::<u8>(1).unwrap();
    assert_fails!(Slab::in_buffer(odd, &layout), BufferMisaligned(_));
    assert!(alignment.divides(Slab::new(&stream, &layout).unwrap().claim(0, 1).unwrap().ptr().0));
}

proptest! {
    #[test]
    fn fields_and_the_least_padding_tile_the_slab(
        lens in vec(prop_oneof![Just(0), 0..300usize], 1..20),
        power in 2..10u32,
    ) {
        let alignment = Alignment::new(1u64 << power)?;
        let layout = Layout::<f32>::aligned(lens.clone(), alignment)?;
        let mut offset = 0;
        let mut padding = Vec::new();
        prop_assert_eq!(layout.fields().len(), lens.len());
        for (field, len) in layout.fields().zip(lens) {
            prop_assert_eq!(&field, &(offset..offset + 4 * len as u64));
            offset = field.end.next_multiple_of(alignment.get());
            padding.extend((field.end < offset).then_some(field.end..offset));
        }
        prop_assert_eq!((layout.bytes(), Vec::from_iter(layout.padding())), (offset, padding));
    }
}
