use loom::thread::JoinHandle;
use vramkit_core::Allocator;
use vramkit_sim::{CaptureMode, Graph};

use crate::scene::{Stream, Tenant, assert_all_is_free, model, spawn, streams};

fn capture(stream: &Stream, work: impl FnOnce()) -> Graph {
    let sim = &stream.allocator().device().sim;
    sim.begin_capture(stream.raw(), CaptureMode::Global).unwrap();
    work();
    sim.end_capture(stream.raw()).unwrap()
}

/// Runs the graph a last time on another thread, and lets it die there.
fn launch_and_destroy(graph: Graph, stream: &Stream) -> JoinHandle<()> {
    let stream = stream.clone();
    spawn(move || {
        let device = stream.allocator().device();
        device.step();
        graph.launch(stream.raw()).unwrap();
        drop(graph);
        stream.synchronize().unwrap();
        device.deliver_notices();
    })
}

#[test]
fn a_graph_s_death_against_a_miss_that_wants_its_scratch() {
    model(1, |pool| {
        let [captured, taker] = streams(&pool);
        let graph = capture(&captured, || drop(Tenant::new(&captured, 1)));
        let destroyer = launch_and_destroy(graph, &captured);
        drop(Tenant::try_new(&taker, 1));
        destroyer.join().unwrap();
        assert_all_is_free(&taker);
    });
}

#[test]
fn a_graph_s_death_against_a_miss_that_wants_a_block_freed_in_its_capture() {
    model(1, |pool| {
        let [captured, taker] = streams(&pool);
        let input = Tenant::new(&captured, 1);
        let graph = capture(&captured, || {
            pool.device().sim.touch(captured.raw(), input.ptr());
            drop(input);
        });
        let destroyer = launch_and_destroy(graph, &captured);
        drop(Tenant::try_new(&taker, 1));
        destroyer.join().unwrap();
        assert_all_is_free(&taker);
    });
}

#[test]
fn a_graph_s_death_against_the_free_of_its_output() {
    model(1, |pool| {
        let [captured, taker] = streams(&pool);
        let mut output = None;
        let graph = capture(&captured, || output = Some(Tenant::new(&captured, 1)));
        let destroyer = launch_and_destroy(graph, &captured);
        drop(output);
        drop(Tenant::try_new(&taker, 1));
        destroyer.join().unwrap();
        assert_all_is_free(&taker);
    });
}

#[test]
fn a_capture_s_beginning_against_a_miss_that_fences_its_stream() {
    model(2, |pool| {
        let [captured, taker] = streams(&pool);
        drop(Tenant::new(&captured, 1));
        let rival = spawn(move || drop(Tenant::new(&taker, 1)));
        let device = pool.device();
        device.step();
        device.sim.begin_capture(captured.raw(), CaptureMode::Global).unwrap();
        rival.join().unwrap();
        drop(device.sim.end_capture(captured.raw()).expect("the capture is still valid"));
        assert_all_is_free(&captured);
    });
}

#[test]
fn a_whole_capture_between_the_checks_around_a_fence() {
    model(2, |pool| {
        let [captured, taker] = streams(&pool);
        drop(Tenant::new(&captured, 1));
        let capturer = spawn(move || {
            let device = captured.allocator().device();
            device.step();
            drop(capture(&captured, || device.step()));
            captured
        });
        drop(Tenant::new(&taker, 1));
        let _captured = capturer.join().unwrap();
        pool.trim_and_wait().unwrap();
        assert_eq!(pool.held().now, 0);
        // Only by asking can the pool learn that its event was captured.
        let faults = pool.device().sim.take_faults();
        assert!(faults.len() <= 1, "{faults:?}");
        assert!(faults.iter().all(|fault| fault.to_string().contains("a capture that has ended")));
    });
}
