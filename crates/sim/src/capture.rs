//! Captures in progress, and what ruins them.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vramkit_core::{Capture, DeviceError, DevicePtr, DeviceResult, RawStream};

use crate::Fault;
use crate::clock::Clock;
use crate::fault::refusal;
use crate::graph::{Captured, Node, Notice};
use crate::machine::State;
use crate::streams::{Kind, Streams, this_thread};
use crate::tenancy::{Origin, Tenant};
use crate::work::{Access, Work};

/// Capture ids are unique in the process, not only in one machine.
static NEXT_CAPTURE: AtomicU64 = AtomicU64::new(1);

/// Whose [potentially unsafe calls](crate::SimDevice::potentially_unsafe_call) ruin a capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CaptureMode {
    /// Those of any thread.
    #[default]
    Global,
    /// Those of the thread that began the capture.
    ThreadLocal,
    /// Nobody's.
    Relaxed,
}

/// A place in a capture. Its clock counts the capture's nodes, by stream index.
#[derive(Clone)]
pub(crate) struct Branch {
    pub capture: u64,
    clock: Clock,
}

pub(crate) struct Recording {
    pub device: usize,
    mode: CaptureMode,
    thread: u64,
    failed: bool,
    /// The first is the one that began the capture.
    streams: Vec<usize>,
    all_nodes: Clock,
    /// The nodes that use each block, by its id.
    block_uses: HashMap<u64, Clock>,
    graph: Captured,
}

impl Recording {
    fn blocks_legacy(&self, device: usize, streams: &Streams) -> bool {
        self.device == device && self.streams.iter().any(|&index| streams[index].follows_legacy())
    }
}

impl State {
    pub fn capture_of(&self, index: usize) -> Option<u64> {
        self.streams[index].branch.as_ref().map(|branch| branch.capture)
    }

    pub fn capture(&mut self, device: usize, stream: RawStream) -> DeviceResult<Capture> {
        let index = self.find_stream(device, stream)?;
        Ok(match self.capture_of(index) {
            Some(id) if self.recordings[&id].failed => Capture::Blocked,
            Some(id) => Capture::Active(id),
            None if self.captures_blocking(index).is_empty() => Capture::None,
            None => Capture::Blocked,
        })
    }

    /// Finds a stream that is about to be given something.
    pub fn usable_stream(&mut self, device: usize, stream: RawStream) -> DeviceResult<usize> {
        let index = self.find_stream(device, stream)?;
        let blocking = self.captures_blocking(index);
        if !blocking.is_empty() {
            return Err(self.ruin(blocking, "the legacy stream was used, and its stream blocks"));
        }
        match self.capture_of(index) {
            Some(id) if self.recordings[&id].failed => Err(failed_earlier()),
            _ => Ok(index),
        }
    }

    pub fn begin_capture(
        &mut self,
        device: usize,
        stream: RawStream,
        mode: CaptureMode,
    ) -> DeviceResult<()> {
        let index = self.find_stream(device, stream)?;
        if stream.is_legacy() || self.capture_of(index).is_some() {
            return Err(refusal("the legacy stream, or one that is capturing, cannot begin to"));
        }
        let capture = NEXT_CAPTURE.fetch_add(1, Relaxed);
        self.streams[index].branch = Some(Branch { capture, clock: Clock::default() });
        let (all_nodes, block_uses, graph) = Default::default();
        let (thread, streams) = (this_thread(), vec![index]);
        let recording = Recording {
            device,
            mode,
            thread,
            failed: false,
            streams,
            all_nodes,
            block_uses,
            graph,
        };
        self.recordings.insert(capture, recording);
        Ok(())
    }

    pub fn end_capture(&mut self, device: usize, stream: RawStream) -> DeviceResult<Captured> {
        let index = self.find_stream(device, stream)?;
        let Some(Branch { capture, clock }) = self.streams[index].branch.clone() else {
            return Err(refusal("the stream is not capturing"));
        };
        let recording = &self.recordings[&capture];
        if recording.streams[0] != index {
            return Err(self.ruin([capture], "it was ended on a stream that did not begin it"));
        }
        let outcome = if recording.failed {
            Err(failed_earlier())
        } else if recording.mode != CaptureMode::Relaxed && recording.thread != this_thread() {
            Err(self.ruin([capture], "it was ended by a thread that did not begin it"))
        } else if !clock.covers(&recording.all_nodes) {
            Err(self.ruin([capture], "the work of a forked stream was never joined"))
        } else {
            Ok(())
        };
        let graph = self.close_capture(capture);
        outcome.map(|()| graph)
    }

    /// Forks a stream into a capture, or joins two branches of one.
    pub fn join_capture(&mut self, index: usize, other: &Branch) -> DeviceResult<()> {
        if self.streams[index].kind == Kind::Legacy {
            return Err(self.ruin([other.capture], "the legacy stream waited for its event"));
        }
        if self.recordings[&other.capture].failed {
            return Err(failed_earlier());
        }
        if let Some(own) = &mut self.streams[index].branch {
            own.clock.join(&other.clock);
        } else {
            self.streams[index].branch = Some(other.clone());
            self.recording(other.capture).streams.push(index);
        }
        Ok(())
    }

    /// Takes a stream that is being destroyed out of its capture.
    pub fn leave_capture(&mut self, index: usize) {
        let Some(capture) = self.capture_of(index) else { return };
        if self.recordings[&capture].streams[0] == index {
            self.ruin([capture], "the stream that began it was destroyed");
            self.close_capture(capture);
        } else {
            self.recording(capture).streams.retain(|&member| member != index);
        }
    }

    pub fn capture_work(&mut self, index: usize, work: Work, accesses: Vec<Access>) {
        let id = self.new_id();
        let branch = self.streams[index].branch.as_mut().expect("the stream is capturing");
        let recording = self.recordings.get_mut(&branch.capture).expect("a branch has a capture");
        branch.clock.include(index, id);
        recording.all_nodes.include(index, id);
        for piece in accesses.iter().flat_map(|access| &access.pieces) {
            let tenants = self.memory.page(piece).tenants.overlapping(piece.in_page.clone());
            for block in tenants.filter_map(|(_, tenant)| tenant.block) {
                recording.block_uses.entry(block.id).or_default().include(index, id);
            }
        }
        let origin = Origin { capture: branch.capture, id };
        recording.graph.nodes.push(Node { work, accesses, origin });
    }

    /// Whether a claim at `at` follows the captured work of the `former` tenants. Their other work
    /// is for each launch of the graph to follow.
    pub fn inherit_in_capture(&mut self, index: usize, at: DevicePtr, former: &[Tenant]) -> bool {
        let branch = self.streams[index].branch.clone().expect("the stream is capturing");
        let recording = self.recording(branch.capture);
        recording.graph.inherited.extend(former.iter().map(|tenant| (at, tenant.uses.clone())));
        let mut captured_uses =
            former.iter().filter_map(|tenant| recording.block_uses.get(&tenant.block?.id));
        captured_uses.all(|uses| branch.clock.covers(uses))
    }

    /// Where the notices of the graph that `stream` is capturing are kept.
    pub fn notices(&mut self, device: usize, stream: RawStream) -> DeviceResult<&mut Vec<Notice>> {
        match self.capture(device, stream)? {
            Capture::Active(capture) => Ok(&mut self.recording(capture).graph.notices),
            Capture::None | Capture::Blocked => Err(refusal("the stream is not capturing")),
        }
    }

    pub fn potentially_unsafe_call(&mut self, thread_mode: CaptureMode) -> DeviceResult<()> {
        let thread = this_thread();
        self.forbid_captures("a thread made a call that the capture mode forbids", |recording| {
            match (recording.mode, thread_mode) {
                (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
                (CaptureMode::Global, CaptureMode::Global) => true,
                _ => recording.thread == thread,
            }
        })
    }

    /// Fails if any capture is `affected`, and ruins each one that is.
    pub fn forbid_captures(
        &mut self,
        why: &'static str,
        affected: impl Fn(&Recording) -> bool,
    ) -> DeviceResult<()> {
        let captures = self.captures_where(affected);
        if captures.is_empty() { Ok(()) } else { Err(self.ruin(captures, why)) }
    }

    /// Only the first ruin of a capture is a fault: the rest follows from it.
    pub fn ruin(
        &mut self,
        captures: impl IntoIterator<Item = u64>,
        why: &'static str,
    ) -> DeviceError {
        for capture in captures {
            if !std::mem::replace(&mut self.recording(capture).failed, true) {
                self.faults.report(Fault::CaptureRuined(why));
            }
        }
        refusal(Fault::CaptureRuined(why).to_string())
    }

    fn close_capture(&mut self, capture: u64) -> Captured {
        let mut recording = self.recordings.remove(&capture).expect("the capture is in progress");
        for index in recording.streams {
            self.streams[index].branch = None;
        }
        if recording.failed {
            self.due_notices.append(&mut recording.graph.notices);
        }
        recording.graph
    }

    fn captures_blocking(&self, index: usize) -> Vec<u64> {
        let stream = &self.streams[index];
        self.captures_where(|recording| {
            stream.kind == Kind::Legacy && recording.blocks_legacy(stream.device, &self.streams)
        })
    }

    fn captures_where(&self, test: impl Fn(&Recording) -> bool) -> Vec<u64> {
        self.recordings.iter().filter(|(_, recording)| test(recording)).map(|(&id, _)| id).collect()
    }

    fn recording(&mut self, capture: u64) -> &mut Recording {
        self.recordings.get_mut(&capture).expect("the capture is in progress")
    }
}

fn failed_earlier() -> DeviceError {
    refusal("the graph capture was ruined by an earlier call")
}
