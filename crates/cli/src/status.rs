//! How the program ends.

use vramkit_core::Error;
use vramkit_plan::PlanError;
use vramkit_trace::ReplayError;

use crate::print;

/// The exit codes, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success = 0,
    OutOfMemory = 1,
    /// Also clap's code for bad arguments.
    Error = 2,
}

impl Status {
    /// How a command ends that stops at its first failure. This tells the user of it.
    pub fn of(outcome: anyhow::Result<()>) -> Self {
        let mut status = Self::Success;
        if let Err(error) = outcome {
            status.report(&error);
        }
        status
    }

    /// Tells the user of a failure, and keeps the worst status so far.
    pub fn report(&mut self, error: &anyhow::Error) {
        print::remark(format_args!("error: {error:#}"));
        *self = (*self).max(if is_out_of_memory(error) { Self::OutOfMemory } else { Self::Error });
    }
}

fn is_out_of_memory(error: &anyhow::Error) -> bool {
    use PlanError::{CannotFit, NotFitted};
    matches!(error.downcast_ref(), Some(ReplayError { error: Error::OutOfMemory(_), .. }))
        || matches!(error.downcast_ref(), Some(CannotFit { .. } | NotFitted { .. }))
}
