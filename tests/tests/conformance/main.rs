//! The contracts of `Device`, `PinHost` and `TimedEvents`, checked on each implementation.
//!
//! A case asserts only what must hold on a real GPU, where work may end at any moment.

mod capture;
mod memory;
mod opening;
mod pinned;
mod rig;
mod streams;
mod timed_events;

macro_rules! suite {
    ($($module:ident::{$($case:ident),* $(,)?})*) => {
        mod sim {$($(
            #[test]
            fn $case() {
                crate::rig::on_sim(crate::$module::$case);
            }
        )*)*}

        mod cuda {$($(
            #[test]
            fn $case() {
                crate::rig::on_cuda(crate::$module::$case);
            }
        )*)*}
    };
}

suite! {
    memory::{
        clones_share_their_info,
        plain_allocations_are_aligned_and_apart,
        too_much_is_out_of_memory_and_leaves_no_mark,
        too_many_addresses_is_not_out_of_memory,
        fills_and_copies_cross_pages,
        mappings_of_one_page_share_its_bytes,
        a_page_keeps_its_bytes_when_it_moves,
        a_released_page_lives_while_it_is_mapped,
        a_reservation_cannot_go_while_it_is_mapped,
    }
    pinned::{
        pinned_memory_is_described_and_counted,
        copies_reach_pinned_memory_at_the_hosts_address,
        work_fills_and_reads_pinned_memory_as_its_own,
        freeing_pinned_memory_waits_for_running_work,
    }
    streams::{
        a_new_event_has_ended,
        an_event_has_ended_after_a_wait_for_it,
        a_wait_orders_two_streams,
        a_wait_outlives_its_event,
        work_and_events_outlive_their_stream,
        the_legacy_stream_and_blocking_streams_follow_each_other,
        per_thread_work_outlives_its_thread,
        a_device_wide_wait_covers_every_stream,
        any_free_waits_for_work_that_never_used_its_memory,
        any_thread_may_make_any_call,
    }
    timed_events::{
        times_follow_the_order_of_the_stream,
        only_timed_and_recorded_events_have_a_time,
    }
    capture::{
        forked_streams_share_an_id_that_is_never_reused,
        captured_work_runs_at_each_launch_and_not_before,
        no_call_on_other_streams_ruins_a_capture,
        a_ruined_capture_is_blocked_and_then_dies,
        a_blocking_capture_blocks_the_legacy_stream,
        no_work_runs_after_a_refused_device_wide_wait,
        a_graph_dies_after_its_last_launch,
        there_is_no_graph_to_watch_outside_a_capture,
    }
}
