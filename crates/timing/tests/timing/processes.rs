//! Real processes on one file. Each is this program, running only the test that started it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use vramkit_timing::{Cache, CacheFile};

use crate::files::new_file;
use crate::{h100, problems, timed};

const FILE: &str = "VRAMKIT_TEST_FILE";
const WRITER: &str = "VRAMKIT_TEST_WRITER";

fn start(file: &CacheFile, writer: &str) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(FILE, file.path()).env(WRITER, writer);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn as_writer() -> Option<(CacheFile, String)> {
    Some((CacheFile::at(env::var_os(FILE)?), env::var(WRITER).ok()?))
}

#[test]
fn four_writers_that_save_at_once_lose_nothing() {
    if let Some((file, writer)) = as_writer() {
        let cache = Cache::open(h100(), &file);
        cache.merge(&problems(&writer, 100));
        eprintln!("ready");
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return cache.save(&file).unwrap();
    }
    let (_folder, file) = new_file();
    file.save(&problems("first", 10)).unwrap();
    let mut writers = ["a", "b", "c", "d"].map(|writer| start(&file, writer));
    for writer in &mut writers {
        BufReader::new(writer.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    }
    writers.iter_mut().for_each(|writer| drop(writer.stdin.take()));
    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(file.load().unwrap().len(), 410);
}

/// Saves only its newest key each time, so it never restores one that was lost.
fn save_until_killed(file: &CacheFile, writer: &str) {
    // The bound ends a writer whose parent has failed.
    for number in 0..10_000 {
        let (cache, key) = (Cache::new(h100()), format!("{writer}/{number}"));
        cache.record(&key, [(0, timed(1, 0))]);
        assert_eq!(file.save(&cache.snapshot()).unwrap().set_aside, None);
        eprintln!("{key}");
    }
}

#[test]
fn eight_writers_killed_200_times_lose_nothing_that_was_saved() {
    if let Some((file, writer)) = as_writer() {
        return save_until_killed(&file, &writer);
    }
    let (folder, file) = new_file();
    file.save(&problems("first", 400)).unwrap();
    let mut saved = Vec::from_iter((0..400).map(|number| format!("first {number}")));
    let kill_25_writers = |slot: u64| {
        let (mut random, mut saved) = (fastrand::Rng::with_seed(slot), Vec::new());
        for life in 0..25 {
            let mut writer = start(&file, &format!("{slot}/{life}"));
            let (mut told, mut text) =
                (BufReader::new(writer.stderr.take().unwrap()), String::new());
            // After one save it is in the thick of the next, however slow the machine is.
            told.read_line(&mut text).unwrap();
            thread::sleep(Duration::from_micros(random.u64(..5_000)));
            writer.kill().and_then(|()| writer.wait()).unwrap();
            told.read_to_string(&mut text).unwrap();
            // The kill may have cut the last line.
            saved.extend(
                text.split_inclusive('\n').filter_map(|l| Some(l.strip_suffix('\n')?.to_owned())),
            );
            assert!(file.load().unwrap().len() > 400);
        }
        saved
    };
    thread::scope(|scope| {
        let named = || thread::Builder::new().name(thread::current().name().unwrap().into());
        let slots = (0..8).map(|slot| named().spawn_scoped(scope, move || kill_25_writers(slot)));
        saved.extend(Vec::from_iter(slots).into_iter().flat_map(|s| s.unwrap().join().unwrap()));
    });

    let last = file.patience(Duration::ZERO).save(&problems("last", 1)).unwrap().timings;
    assert!(saved.len() >= 600);
    saved.retain(|key| last.lookup(&h100(), key).is_err());
    assert_eq!(saved, [""; 0]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "the cache and its lock");
}
