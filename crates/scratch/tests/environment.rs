//! One test in a process of its own, as it changes the environment and sets the logger.

use std::env;
use std::sync::Mutex;

use vramkit_scratch::limit_from_env;

const NAME: &str = "VRAMKIT_TEST_LIMIT_IN_MB";
const DEFAULT: u64 = 8 << 30;

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() == log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn whole_mebibytes_are_read_and_other_text_is_warned_of() {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let read = |text| {
        // SAFETY: no other thread uses the environment.
        unsafe { env::set_var(NAME, text) };
        (limit_from_env(NAME, DEFAULT), WARNINGS.0.lock().unwrap().pop())
    };

    assert_eq!(limit_from_env(NAME, DEFAULT), DEFAULT);
    for (text, limit) in [
        ("", DEFAULT),
        ("  ", DEFAULT),
        ("4096", 4_294_967_296),
        ("0", 0),
        (" 12\t", 12 << 20),
        ("17592186044415", u64::MAX << 20),
    ] {
        assert_eq!(read(text), (limit, None), "{text:?}");
    }
    for text in ["1.5", "4GB", "-1", "1 2", "17592186044416", "99999999999999999999"] {
        let (limit, warning) = read(text);
        assert_eq!(limit, DEFAULT);
        assert!(warning.unwrap().starts_with(&format!("{NAME} is {text:?}")));
    }
}
