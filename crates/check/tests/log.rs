//! With no callback, findings go to the program's logger.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};
use vramkit_check::Checked;
use vramkit_core::{Allocator, Direct, Label, Request};
use vramkit_sim::SimDevice;

struct Logger(Mutex<Vec<(Level, String)>>);

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().unwrap().push((record.level(), record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn a_leak_is_logged_as_an_error() {
    static LOGGER: Logger = Logger(Mutex::new(Vec::new()));
    log::set_logger(&LOGGER).unwrap();
    log::set_max_level(LevelFilter::Error);

    let stream = Checked::new(Direct::new(SimDevice::default())).unwrap().stream().unwrap();
    let allocate = || stream.allocator().allocate(stream.lane(), Request::new(8));
    let ptr = Label::scope("cache", allocate).unwrap().ptr;
    drop(stream);
    let line = format!("block 1 (cache, 8 bytes at {ptr:?}) was never freed");
    assert_eq!(*LOGGER.0.lock().unwrap(), [(Level::Error, line)]);
}
