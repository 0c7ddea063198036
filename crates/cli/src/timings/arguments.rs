use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{ArgGroup, Args, Subcommand};
use vramkit_timing::Platform;

/// What an import calls a device or a library that it is not told.
pub const UNKNOWN: &str = "unknown";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List each problem's winner, and the total time at several workspace budgets.
    Show(Show),
    /// Merge caches into one, keeping what it already holds.
    Merge {
        /// The caches to read
        #[arg(value_name = "CACHE", required = true)]
        inputs: Vec<PathBuf>,
        /// The cache to make or add to
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
    },
    /// Add results from CSV to a cache.
    Import(Import),
    /// Remove the problems that meet every condition given.
    Prune(Prune),
}

#[derive(Debug, Args)]
pub struct Show {
    /// The cache to read
    pub cache: PathBuf,
    /// The workspace that a winner may need, such as 64MiB or 0 [default: any]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true)]
    pub budget: Option<u64>,
    #[command(flatten)]
    pub filter: Filter,
    /// Print one JSON object, not tables
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Import {
    /// CSV with the columns layer,dtype,pass,algorithm,supported,time_us,workspace_bytes
    pub file: PathBuf,
    /// The cache to make or add to
    #[arg(short, long, value_name = "CACHE")]
    pub output: PathBuf,
    /// The device model that was measured, as programs name it
    #[arg(long, value_name = "MODEL", default_value = UNKNOWN)]
    pub device: String,
    /// The library and version that were measured, as programs name them
    #[arg(long, value_name = "NAME", default_value = UNKNOWN)]
    pub library: String,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true)
    .args(["device", "library", "key", "older_than", "max_size"]))]
pub struct Prune {
    /// The cache to change
    pub cache: PathBuf,
    #[command(flatten)]
    pub filter: Filter,
    /// Only problems last tuned more than this many days ago
    #[arg(long, value_name = "DAYS")]
    pub older_than: Option<u32>,
    /// Instead, remove the oldest problems until the file is no larger than this
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["device", "library", "key", "older_than"])]
    pub max_size: Option<u64>,
    /// Say how many problems would go, and change nothing
    #[arg(long, conflicts_with = "max_size")]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct Filter {
    /// Only this device model
    #[arg(long, value_name = "MODEL")]
    device: Option<String>,
    /// Only this library and version
    #[arg(long, value_name = "NAME")]
    library: Option<String>,
    /// Only the problem with this key
    #[arg(long)]
    key: Option<String>,
}

impl Filter {
    pub fn matches(&self, platform: &Platform, key: &str) -> bool {
        [(&self.device, &*platform.device), (&self.library, &platform.library), (&self.key, key)]
            .iter()
            .all(|(wanted, found)| wanted.as_ref().is_none_or(|wanted| wanted == found))
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().map_err(|_| "give a size such as 64MiB, 1.5GB, 4096 or 0");
    Ok(size?.as_u64())
}
