use std::str::FromStr;

use clap::Args;

/// The option that every benchmark takes.
#[derive(Args, Debug)]
pub struct DeviceOption {
    /// A simulated GPU, or a real one by its number
    #[arg(long = "device", value_name = "sim|cuda:N", default_value = "sim")]
    pub choice: DeviceChoice,
}

/// Where a benchmark runs.
#[derive(Clone, Copy, Debug)]
pub enum DeviceChoice {
    /// On a simulated GPU.
    Sim,
    /// On the CUDA device with this ordinal.
    Cuda(u32),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cuda = text.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
        let sim = (text == "sim").then_some(Self::Sim);
        cuda.map(Self::Cuda).or(sim).ok_or("a device is `sim` or `cuda:N`, such as `cuda:0`")
    }
}
