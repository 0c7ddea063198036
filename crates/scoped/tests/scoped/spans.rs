use vramkit_core::Alignment;
use vramkit_scoped::{Field, Layout, Slab, Span};

use crate::{Plain, all_fields, assert_fails, buffers, plain_stream};

#[test]
fn a_span_covers_the_padding_and_splits_at_the_fields() {
    let stream = plain_stream();
    let mut fields = all_fields::<u16>(&stream, &[9; 3]);
    for (value, field) in (1..).zip(&mut fields) {
        field.copy_from_slice(&stream, &[value; 9]).unwrap();
    }
    let mut span = Span::concat(fields).unwrap();
    span.zero_padding(&stream).unwrap();
    let padded = |value| [vec![value; 9], vec![0; 23]].concat();
    assert_eq!(span.to_vec(&stream).unwrap(), [1, 2, 3].map(padded).concat());
    assert_eq!(span.shape(), [96]);

    span.copy_from_slice(&stream, &Vec::from_iter(0..96)).unwrap();
    let base = span.use_on(&stream).unwrap().0;
    let mut fields = span.split();
    assert_eq!(Vec::from_iter(fields.iter().map(|field| field.ptr().0 - base)), [0, 64, 128]);
    assert_eq!(fields[1].to_vec(&stream).unwrap(), Vec::from_iter(32..41));
}

#[test]
fn a_reshape_must_match_the_element_count() {
    let stream = plain_stream();
    let fields = all_fields::<f64>(&stream, &[8, 8]);
    let base = fields[0].ptr();
    let mut span = Span::concat(fields).unwrap();
    span.reshape(&[2, 2, 4]).unwrap();
    assert_fails!(span.reshape(&[3, 5]), WrongShape { len: 16, .. });
    assert_fails!(span.reshape(&[(1 << 63) + 8, 2]), WrongShape { .. });
    assert_eq!((span.use_on(&stream).unwrap(), span.shape()), (base, &[2, 2, 4][..]));
}

#[test]
fn foreign_and_missing_fields_are_refused_and_the_rest_come_back() {
    let stream = plain_stream();
    assert_fails!(Span::<f32, Plain>::concat([]), NoFields);
    let [mut ours, mut theirs] = [(); 2].map(|()| all_fields::<f32>(&stream, &[4, 4]));
    std::mem::swap(&mut ours[1], &mut theirs[1]);
    let mut refusal = Span::concat(ours).unwrap_err();
    assert_fails!(Err::<(), _>(refusal.error), ForeignField { position: 1 });

    std::mem::swap(&mut refusal.fields[1], &mut theirs[1]);
    assert_eq!(Span::concat(refusal.fields).unwrap().len(), 32);
    assert_fails!(Span::concat(theirs.pop()), Withheld { field: 0 });
}

#[test]
fn a_slab_of_empty_fields_takes_no_memory() {
    let stream = plain_stream();
    let mut span = Span::concat(all_fields::<f32>(&stream, &[0, 0])).unwrap();
    span.zero_padding(&stream).unwrap();
    assert_eq!((span.to_vec(&stream).unwrap(), buffers(&stream)), (vec![], 0));
}

#[test]
fn a_producer_that_bypasses_its_field_is_named() {
    let (stream, lens) = (plain_stream(), [1000, 4, 70_000]);
    let layout = Layout::<u8>::aligned(lens, Alignment::of_bytes::<256>()).unwrap();
    let run = |producers: &[usize]| {
        let slab = Slab::new(&stream, &layout).unwrap();
        Span::concat(producers.iter().map(|&field| slab.claim(field, lens[field]).unwrap()))
    };

    let mut span = run(&[2, 0, 1]).unwrap();
    let base = span.use_on(&stream).unwrap().0;
    assert_eq!((span.bytes(), buffers(&stream)), (71_424, 1));
    let offsets = span.split().iter().map(Field::ptr).map(|at| at.0 - base).collect::<Vec<_>>();
    assert_eq!((offsets, buffers(&stream)), (vec![0, 1024, 1280], 0));

    let refusal = run(&[2, 0]).unwrap_err();
    assert!(refusal.to_string().starts_with("field 1 was never claimed"), "{refusal}");
    assert_fails!(Err::<(), _>(refusal), NeverClaimed { field: 1 });
    assert_eq!(buffers(&stream), 0);
}
