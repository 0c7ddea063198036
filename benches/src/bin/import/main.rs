//! Importing a PyTorch snapshot, beside merely loading it with Python's `pickle.load`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use cpu_time::ProcessTime;
use vramkit::trace::{ImportOptions, import};
use vramkit_benches::{CommonOptions, print_table};

const SCRIPT: &str = include_str!("snapshots.py");
const SAMPLE: &[u8] = include_bytes!("../../../../crates/trace/tests/data/torch-native.pickle.gz");
/// A name, the frames that are added to each stack, and whether stacks share their frames.
const SHAPES: [(&str, &str, &str); 3] = [
    ("Python stacks", "0", "shared"),
    ("with 60 C++ frames", "60", "shared"),
    ("frames not shared", "0", "copied"),
];

/// Measures the import of snapshots. It needs python3, and does not use the device.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    common: CommonOptions<3>,
    /// Snapshots to read [default: three that are made from a real one]
    files: Vec<PathBuf>,
    /// The events of each snapshot that is made
    #[arg(long, default_value_t = 300_000)]
    events: u64,
    /// Imports this in a process of its own, so that the peak of memory is that of the import
    #[arg(long, hide = true)]
    child: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Options { common: CommonOptions { rounds, .. }, files, events, child } = Options::parse();
    if let Some(path) = child {
        let (file, start) = (File::open(path)?, ProcessTime::now());
        let _job = std::hint::black_box(import(file, ImportOptions::default())?);
        println!("{}\n{}", start.elapsed().as_secs_f64(), fs::read_to_string("/proc/self/status")?);
        return Ok(());
    }
    let mut rows = Vec::new();
    for path in &files {
        rows.push(compare(&path.display().to_string(), path, rounds)?);
    }
    for (name, extra_frames, sharing) in SHAPES.into_iter().filter(|_| files.is_empty()) {
        let file = tempfile::NamedTempFile::new()?;
        let mut writer = python("write", file.path());
        writer.args([&events.to_string(), extra_frames, sharing]).stdin(Stdio::piped());
        let mut writer = writer.spawn().context("cannot start python3")?;
        writer.stdin.take().context("no pipe")?.write_all(SAMPLE)?;
        ensure!(writer.wait()?.success(), "python3 could not write a snapshot");
        rows.push(compare(name, file.path(), rounds)?);
    }
    print_table(
        "Reading a snapshot: best seconds of CPU time, and the process's peak memory in MiB",
        ["snapshot", "file", "vramkit", "pickle.load", "with gc off", "memory", "Python's"],
        rows,
    );
    Ok(())
}

fn python(action: &str, path: &Path) -> Command {
    let mut command = Command::new("python3");
    command.args(["-c", SCRIPT, action]).arg(path);
    command
}

fn compare(name: &str, path: &Path, rounds: u32) -> Result<Vec<String>> {
    let mut readers =
        [Command::new(std::env::current_exe()?), python("load", path), python("load", path)];
    readers[0].arg("--child").arg(path);
    readers[1].arg("on");
    readers[2].arg("off");
    let (mut seconds, mut memory) = ([f64::MAX; 3], [0; 3]);
    for _ in 0..rounds {
        for (index, reader) in readers.iter_mut().enumerate() {
            let (time, kibibytes) = measure(reader)?;
            (seconds[index], memory[index]) = (seconds[index].min(time), kibibytes >> 10);
        }
    }
    let beside = |theirs: f64| format!("{theirs:.2} ({:.1}x)", theirs / seconds[0]);
    Ok(vec![
        name.into(),
        (fs::metadata(path)?.len() >> 20).to_string(),
        format!("{:.3}", seconds[0]),
        beside(seconds[1]),
        beside(seconds[2]),
        memory[0].to_string(),
        memory[1].to_string(),
    ])
}

/// A reader prints its seconds, and then its status as Linux gives it.
fn measure(reader: &mut Command) -> Result<(f64, u64)> {
    let output = reader.stderr(Stdio::inherit()).output().context("cannot start a reader")?;
    ensure!(output.status.success(), "a reader failed");
    let text = String::from_utf8(output.stdout)?;
    let mut words = text.split_whitespace();
    let seconds = words.next().context("no time")?.parse()?;
    let peak = words.skip_while(|&word| word != "VmHWM:").nth(1).context("no peak of memory")?;
    Ok((seconds, peak.parse()?))
}
