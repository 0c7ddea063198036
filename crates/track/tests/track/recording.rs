//! Traces, from the tracker to a replay.

use std::io::{self, Write};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use vramkit_core::{Allocator, Error, RawStream, Stream};
use vramkit_trace::{Limits, Replay, Trace, read_trace};

use crate::rig::{Blocks, pooled, scripted};

fn read(text: &[u8]) -> Trace {
    read_trace(text, Limits::default()).unwrap()
}

fn rows(text: Vec<u8>) -> Vec<String> {
    String::from_utf8(text).unwrap().lines().skip(1).map(String::from).collect()
}

/// A file that can be read while it is written.
#[derive(Clone, Default)]
struct File(Arc<Mutex<Vec<u8>>>);

impl File {
    fn text(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_trace_has_the_live_blocks_and_then_steps_streams_and_uses() {
    let tracker = pooled();
    let (legacy, side) = (Stream::legacy(tracker.clone()).unwrap(), tracker.stream().unwrap());
    legacy.give(legacy.take(1).unwrap()).unwrap();
    let earlier = legacy.take(1000).unwrap();
    let recording = tracker.record(Vec::new()).unwrap();
    recording.step();
    let buffer = side.unspecified::<u8>(300).unwrap();
    buffer.use_on(&legacy).unwrap();
    drop(buffer);
    side.give(earlier).unwrap();
    let text = recording.finish().unwrap();
    let expected = "alloc,2,1000,0 step,,, alloc,3,300,1 use,3,,0 free,3,, use,2,,1 free,2,,";
    assert_eq!(rows(text).join(" "), expected);
}

#[test]
fn the_replay_of_a_job_of_several_threads_records_the_same_trace() {
    let tracker = pooled();
    let (recording, passed) = (tracker.record(Vec::new()).unwrap(), Mutex::new(Vec::new()));
    let work = |stream: Stream<_>| {
        for round in 1..=3000 {
            passed.lock().unwrap().push(stream.take(512 * (round % 9 + 1)).unwrap());
            let block = passed.lock().unwrap().remove(0);
            (round % 7 == 0).then(|| stream.declare(block).unwrap());
            stream.give(block).unwrap();
        }
    };
    let streams = [(); 3].map(|()| tracker.stream().unwrap());
    thread::scope(|scope| drop(streams.clone().map(|stream| scope.spawn(|| work(stream)))));
    let trace = read(&recording.finish().unwrap());
    assert_eq!((trace.streams(), trace.summary().peak_live_bytes), (4, tracker.totals().peak));

    let again = pooled();
    let recording = again.record(Vec::new()).unwrap();
    Replay::new(&trace, again.clone()).unwrap().run().unwrap();
    assert_eq!(again.totals(), tracker.totals());
    assert_eq!(read(&recording.finish().unwrap()).events(), trace.events());
}

#[test]
fn the_per_thread_stream_is_another_stream_on_each_thread() {
    let (tracker, _) = scripted(0);
    // SAFETY: the per-thread stream is never destroyed, and no work uses the blocks.
    let stream = unsafe { Stream::from_raw(tracker.clone(), RawStream::PER_THREAD) }.unwrap();
    let (recording, both) = (tracker.record(Vec::new()).unwrap(), Barrier::new(2));
    let take = || (stream.take(1).unwrap(), both.wait());
    thread::scope(|scope| drop((scope.spawn(take), take())));
    assert_eq!(rows(recording.finish().unwrap()), ["alloc,1,1,1", "alloc,2,1,2"]);
}

#[test]
fn rows_do_not_pile_up_in_memory_and_a_drop_writes_the_rest() {
    let ((tracker, stream), file) = (scripted(0), File::default());
    let recording = tracker.record(file.clone()).unwrap();
    (0..10_000).for_each(|_| stream.give(stream.take(1).unwrap()).unwrap());
    assert!(read(&file.text()).summary().events > 20_000 - 4096);
    drop(recording);
    stream.take(1).unwrap();
    assert_eq!(read(&file.text()).summary().events, 20_000);
}

#[test]
fn there_is_one_recording_at_a_time() {
    let (tracker, stream) = scripted(0);
    let first = tracker.record(Vec::new()).unwrap();
    assert!(matches!(tracker.record(Vec::new()), Err(Error::Invalid(_))));
    assert_eq!(read(&first.finish().unwrap()).events(), []);
    let second = tracker.record(Vec::new()).unwrap();
    stream.take(5).unwrap();
    assert_eq!(rows(second.finish().unwrap()), ["alloc,1,5,1"]);
}

#[test]
fn a_failed_write_is_reported_and_fails_no_allocation() {
    struct Panicking;
    impl Write for Panicking {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            panic!("a faulty writer")
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    fn failure(output: impl Write + Send + 'static) -> io::Error {
        let (tracker, stream) = scripted(0);
        let recording = tracker.record(output).unwrap();
        (0..5000).for_each(|_| stream.give(stream.take(1).unwrap()).unwrap());
        assert!(recording.flush().is_err());
        recording.finish().err().unwrap()
    }
    assert_eq!(failure(io::Cursor::new([0; 100])).kind(), io::ErrorKind::WriteZero);
    assert_eq!(failure(Panicking).to_string(), "the writer panicked");
}

#[test]
fn a_failed_free_that_was_written_already_leaves_a_valid_trace() {
    let (tracker, stream) = scripted(0);
    let recording = Arc::new(tracker.record(Vec::new()).unwrap());
    let (block, shared) = (stream.take(4).unwrap(), recording.clone());
    tracker.inner().in_next_call(move || {
        shared.flush().unwrap();
        Err(Error::invalid("scripted"))
    });
    assert!(stream.give(block).is_err());
    stream.give(block).unwrap();
    let text = Arc::into_inner(recording).unwrap().finish().unwrap();
    assert_eq!(rows(text), ["alloc,1,4,1", "free,1,,", "alloc,1,4,1", "free,1,,"]);
}

#[test]
fn after_a_fork_nothing_is_written_and_the_output_is_not_dropped() {
    let ((tracker, stream), file) = (scripted(0), File::default());
    let recording = tracker.record(file.clone()).unwrap();
    stream.take(4).unwrap();
    tracker.device().pretend_fork();
    recording.step();
    assert!(recording.finish().err().unwrap().to_string().contains("fork"));
    drop((tracker, stream));
    assert_eq!((file.text().len(), Arc::strong_count(&file.0)), (0, 2));
}
