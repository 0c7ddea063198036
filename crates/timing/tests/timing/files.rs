use std::fs::{self, File};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;
use vramkit_timing::{
    Cache, CacheFile, FileError, FormatError, MAX_BYTES, Outcome, Platform, Results, Timings,
};

use crate::{h100, problems, timed};

pub fn new_file() -> (TempDir, CacheFile) {
    let folder = tempfile::tempdir().unwrap();
    let file = CacheFile::at(folder.path().join("cache"));
    (folder, file)
}

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

/// Opens `file` as the working cache, and counts the warnings that name it.
fn open(file: &CacheFile) -> (Cache, usize) {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    let _already_set = log::set_logger(&WARNINGS);
    log::set_max_level(log::LevelFilter::Warn);
    let cache = Cache::open(h100(), file);
    let name = file.path().to_str().unwrap();
    (cache, WARNINGS.0.lock().unwrap().iter().filter(|text| text.contains(name)).count())
}

/// What `version-1.timings` holds. Neither may ever change.
fn version_1() -> Timings {
    let date = UNIX_EPOCH + Duration::from_secs(1_790_000_000);
    let conv = [
        ("0/math0", timed(750, 0)),
        ("1/math1", Outcome::Timed { time: Duration::new(2, 5), workspace: 5 << 30 }),
        ("4/math0", Outcome::Failed("not supported".into())),
        ("a name that is too long to be stored inline", Outcome::Untimed { workspace: 4096 }),
    ];
    let mut timings = Timings::new();
    timings.insert(&h100(), "conv 3×3", &Results::from_iter(conv).dated(date));
    let other = Results::from_iter([("0/math0", timed(9, 1))]).dated(date);
    timings.insert(&h100(), "conv 1×1", &other);
    timings.insert(&Platform::new("A100", "cuBLASLt 13.0"), "product", &other);
    timings
}

#[test]
fn a_file_of_version_1_opens_whole() {
    assert_eq!(Timings::from_bytes(include_bytes!("../data/version-1.timings")), Ok(version_1()));
}

#[test]
fn saving_keeps_and_takes_in_what_others_saved() {
    let (folder, _) = new_file();
    let file = CacheFile::at(folder.path().join("not/yet/there"));
    let (cache, warnings) = open(&file);
    assert_eq!(warnings, 0);
    file.save(&version_1()).unwrap();
    cache.record("own", [(0, timed(1, 0))]);
    cache.save(&file).unwrap();
    assert_eq!((cache.snapshot().len(), file.load().unwrap()), (4, cache.snapshot()));
}

#[test]
fn every_cut_and_every_flipped_bit_is_damage() {
    let whole = version_1().to_bytes();
    let cuts = (0..whole.len()).map(|length| whole[..length].to_vec());
    let flips = (0..whole.len() * 8).map(|bit| {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    for bytes in cuts.chain(flips).chain([[&whole[..], &[0]].concat()]) {
        let read = Timings::from_bytes(&bytes);
        assert!(matches!(read, Err(FormatError::Damaged(_) | FormatError::NotACache)), "{read:?}");
    }
}

#[test]
fn a_damaged_file_is_set_aside_with_a_warning_and_the_next_save_works() {
    let whole = problems("old", 10).to_bytes();
    let mut flipped = whole.clone();
    flipped[8] ^= 2;
    for bytes in [&[], &whole[..50], &flipped[..]] {
        let (folder, file) = new_file();
        fs::write(file.path(), bytes).unwrap();
        assert!(matches!(file.load(), Err(FileError::Format { .. })));
        let (cache, warnings) = open(&file);
        assert_eq!((cache.best("old 0", 0), warnings), (None, 1));
        assert_eq!(file.save(&problems("new", 1)).unwrap().timings.len(), 1);

        fs::write(file.path(), "damaged again").unwrap();
        let second = file.save(&Timings::new()).unwrap().set_aside.unwrap();
        assert_eq!(fs::read(second).unwrap(), b"damaged again");
        assert_eq!(fs::read(folder.path().join("cache.damaged")).unwrap(), bytes);
    }
}

#[test]
fn a_newer_file_gives_misses_and_is_never_overwritten() {
    let (_folder, file) = new_file();
    let mut newer = b"VRAMKITT\x02\0\0\0".to_vec();
    newer.extend(crc32fast::hash(&newer).to_le_bytes());
    fs::write(file.path(), &newer).unwrap();
    let (cache, warnings) = open(&file);
    assert_eq!((cache.snapshot().len(), warnings), (0, 1));
    let error = cache.save(&file).unwrap_err();
    assert!(matches!(error, FileError::Format { cause: FormatError::Newer(2), .. }), "{error}");
    assert_eq!(fs::read(file.path()).unwrap(), newer);
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let (_folder, file) = new_file();
    file.save(&Timings::new()).unwrap();
    File::options().write(true).open(file.path()).unwrap().set_len(MAX_BYTES + 1).unwrap();
    let error = file.save(&Timings::new()).unwrap_err();
    assert!(matches!(error, FileError::Format { cause: FormatError::TooLarge(_), .. }), "{error}");
}

/// Permissions do not bind root, so this shows that reading creates nothing, and that a failed
/// save harms nothing.
#[test]
fn a_folder_that_cannot_be_written_serves_lookups() {
    let (folder, file) = new_file();
    fs::write(file.path(), problems("k", 3).to_bytes()).unwrap();
    let cache = Cache::open(h100(), &file);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    fs::create_dir(folder.path().join("cache.new")).unwrap();
    assert!(matches!(cache.save(&file), Err(FileError::Write { .. })));
    assert!(cache.best("k 2", 0).is_some());
    assert_eq!(file.load().unwrap(), cache.snapshot());
}

#[test]
fn the_size_bound_drops_the_oldest_and_no_more() {
    let (_folder, file) = new_file();
    let new = problems("new", 50);
    let mut all = new.clone();
    for (platform, key, results) in problems("old", 50).iter() {
        all.insert(platform, key, &results.clone().dated(UNIX_EPOCH));
    }
    let file = file.max_bytes(new.to_bytes().len() as u64);
    assert_eq!(file.save(&all).unwrap().evicted, 50);
    assert_eq!(file.load().unwrap(), new);
}

#[test]
fn the_size_bound_holds_where_the_order_of_problems_changes_their_size() {
    let (_folder, file) = new_file();
    // Texts are numbered by first use, and from the 129th on a number takes two bytes.
    let mut all = problems("z", 200);
    let many = Results::from_iter((1..200).map(|id| (id, timed(1, 0))));
    all.insert(&h100(), "a", &many.clone().dated(UNIX_EPOCH + Duration::from_secs(1)));
    let bound = all.to_bytes().len() as u64 - 1;
    all.insert(&h100(), "b", &many.dated(UNIX_EPOCH));
    let file = file.max_bytes(bound);
    assert_eq!(file.save(&all).unwrap().evicted, 2);
    assert!(fs::metadata(file.path()).unwrap().len() <= bound);
}

#[test]
fn a_stuck_writer_makes_saves_fail_but_not_loads() {
    let (_folder, file) = new_file();
    let file = file.patience(Duration::ZERO);
    file.save(&problems("k", 1)).unwrap();
    let while_locked = |_: &mut Timings| {
        let error = file.save(&Timings::new()).unwrap_err().to_string();
        assert!(error.contains("another writer has held"), "{error}");
        assert_eq!(file.load().unwrap().len(), 1);
    };
    file.update(while_locked).unwrap();
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, file) = new_file();
    let link = CacheFile::at(folder.path().join("link"));
    symlink("cache", link.path()).unwrap();
    link.save(&problems("a", 1)).unwrap();
    fs::set_permissions(file.path(), PermissionsExt::from_mode(0o660)).unwrap();
    link.save(&problems("b", 1)).unwrap();
    assert_eq!(file.load().unwrap().len(), 2);
    assert_eq!(fs::metadata(file.path()).unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn a_name_stays_in_the_default_folder() {
    assert!(CacheFile::named("conv").unwrap().path().ends_with("conv.timings"));
    assert!(matches!(CacheFile::named("../conv"), Err(FileError::BadName(_))));
}
