use clap::{Args, Command, FromArgMatches};
use vramkit_cli::DeviceChoice;

/// The option that every benchmark takes.
#[derive(Args, Debug)]
pub struct DeviceOption {
    /// A simulated GPU, or a real one by its number
    #[arg(long = "device", value_name = "sim|cuda:N", default_value = "sim")]
    pub choice: DeviceChoice,
}

/// The options of a benchmark that has `ROUNDS` rounds by default.
#[derive(Args, Debug)]
pub struct CommonOptions<const ROUNDS: u32> {
    /// Where it runs.
    #[command(flatten)]
    pub device: DeviceOption,

    /// How many turns each case gets
    #[arg(long, default_value_t = ROUNDS, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
}

impl<const ROUNDS: u32> CommonOptions<ROUNDS> {
    /// Reads the command line of a program that has no other option. Its help opens with `about`.
    pub fn parse(about: &'static str) -> Self {
        let matches = Self::augment_args(Command::default()).about(about).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

/// Evaluates an expression with the device that a [`DeviceOption`] chose, whichever its type.
#[macro_export]
macro_rules! on_device {
    ($option:expr, |$device:ident| $work:expr) => {
        match $option.choice {
            $crate::DeviceChoice::Sim => {
                let $device = ::vramkit::sim::SimDevice::default();
                $work
            }
            $crate::DeviceChoice::Cuda(ordinal) => {
                let $device = ::vramkit::cuda::CudaDevice::new(ordinal)?;
                $work
            }
        }
    };
}
