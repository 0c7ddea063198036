use vramkit_core::Alignment;
use vramkit_scoped::{Layout, Slab, Span, Steps};

use crate::{assert_fails, buffers, plain_stream, slab};

#[test]
fn fields_follow_the_id_of_their_slab_which_only_another_step_can_reuse() {
    let (stream, steps, lens) = (plain_stream(), Steps::new(), [512, 9, 512]);
    let step = steps.step(1);
    step.add(599, slab::<f32>(&stream, &lens)).unwrap();
    assert_fails!(step.add(599, slab::<f32>(&stream, &lens)), IdTaken { id: 599 });
    assert_fails!(step.add(602, slab::<f32>(&stream, &lens)), IdTaken { id: 602 });
    assert_fails!(step.add(596, slab::<f32>(&stream, &lens)), IdTaken { id: 599 });
    assert_fails!(step.add(u64::MAX - 2, slab::<f32>(&stream, &lens)), IdOverflow { .. });
    assert_eq!(buffers(&stream), 1);
    steps.step(2).add(599, slab::<f32>(&stream, &lens)).unwrap();
    step.add(603, slab::<u8>(&stream, &lens)).unwrap();
    step.add(595, slab::<u8>(&stream, &lens)).unwrap();

    for id in [0, 599, 603, 607, u64::MAX] {
        assert_fails!(step.claim::<f32>(id, 512), UnknownId { .. });
    }
    let fields = [(602, 512), (600, 512), (601, 9)];
    let [c, a, b] = fields.map(|(id, len)| steps.step(1).claim::<f32>(id, len).unwrap());
    assert_eq!([b.ptr().0 - a.ptr().0, c.ptr().0 - a.ptr().0], [2048, 2112]);
    assert_eq!(Span::concat([a, b, c]).unwrap().bytes(), 4160);

    // The last claim has freed the ids.
    assert_fails!(step.claim::<f32>(600, 512), UnknownId { id: 600 });
    step.add(599, slab::<f32>(&stream, &lens)).unwrap();
    drop(steps);
    assert_eq!(buffers(&stream), 0);
}

#[test]
fn a_refused_claim_leaves_the_field_to_be_claimed() {
    let (stream, steps) = (plain_stream(), Steps::new());
    let step = steps.step(0);
    step.add(0, slab::<f32>(&stream, &[512, 512])).unwrap();
    assert_fails!(step.claim::<f32>(1, 256), WrongLength { field: 0, len: 512, given: 256 });
    assert_fails!(step.claim::<f32>(1, 1024), WrongLength { .. });
    assert_fails!(step.claim::<u32>(1, 512), WrongType { holds: "f32", asked: "u32" });
    let (line, wider) = (Alignment::of_bytes::<64>(), Alignment::of_bytes::<128>());
    assert_fails!(step.claim_aligned::<f32>(1, 512, wider), OverAligned { .. });
    assert_eq!(step.claim_aligned::<f32>(1, 512, line).unwrap().bytes(), 2048);
}

#[test]
fn each_of_many_fields_is_claimed_once_even_after_its_release() {
    let stream = plain_stream();
    let slab = slab::<f32>(&stream, &[512; 200]);
    assert_fails!(slab.claim(200, 512), NoSuchField { field: 200, fields: 200 });
    for field in 0..199 {
        assert_eq!(slab.claim(field, 512).unwrap().index(), field);
        assert_fails!(slab.claim(field, 512), AlreadyClaimed { .. });
    }
    assert_eq!(buffers(&stream), 1);
    slab.claim(199, 512).unwrap();
    assert_eq!(buffers(&stream), 0);
    assert_fails!(slab.claim(199, 512), Exhausted);
    assert_fails!(Steps::new().step(0).add(0, slab), Exhausted);
}

#[test]
fn a_claim_outlives_the_end_of_its_step() {
    let (stream, steps) = (plain_stream(), Steps::new());
    let step = steps.step(7);
    step.add(0, slab::<f32>(&stream, &[512, 512])).unwrap();
    let mut field = steps.get(7).unwrap().claim::<f32>(1, 512).unwrap();
    assert_eq!([steps.end(7), steps.end(7), steps.get(7).is_some()], [true, false, false]);
    assert_fails!(step.claim::<f32>(2, 512), StepEnded);
    assert_fails!(step.add(10, slab::<f32>(&stream, &[1])), StepEnded);

    field.copy_from_slice(&stream, &[1.5; 512]).unwrap();
    assert_fails!(field.copy_from_slice(&stream, &[0.0; 513]), Allocator(_));
    assert_eq!((field.to_vec(&stream).unwrap(), buffers(&stream)), (vec![1.5; 512], 1));
    drop(field);
    assert_eq!(buffers(&stream), 0);
}

#[test]
fn an_empty_field_takes_no_space_and_still_needs_its_claim() {
    let stream = plain_stream();
    let slab = slab::<f32>(&stream, &[0, 16]);
    let at = slab.claim(1, 16).unwrap().ptr();
    assert_eq!(buffers(&stream), 1);
    assert_eq!(slab.claim(0, 0).unwrap().ptr(), at);
    assert_eq!(buffers(&stream), 0);
}

#[test]
fn a_slab_can_expect_fewer_claims_than_it_has_fields() {
    let stream = plain_stream();
    let layout = Layout::<f32>::new([16; 3]).unwrap().expecting(2).unwrap();
    let slab = Slab::new(&stream, &layout).unwrap();
    let fields = [2, 0].map(|field| slab.claim(field, 16).unwrap());
    assert_fails!(slab.claim(1, 16), Exhausted);
    assert_eq!(Span::concat(fields).unwrap().len(), 48);
    assert_eq!(buffers(&stream), 0);
}
