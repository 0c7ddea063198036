/// Logs at a level of the caller's `log` crate, or prints where no logger would show it.
#[doc(hidden)]
#[macro_export]
macro_rules! complain {
    ($level:ident, $($text:tt)+) => {
        if ::log::log_enabled!(::log::Level::$level) {
            ::log::log!(::log::Level::$level, $($text)+);
        } else {
            use ::std::io::Write;
            // Destructors complain too, and `eprintln!` would panic on a closed pipe.
            let _ = writeln!(::std::io::stderr(), "vramkit: {}", format_args!($($text)+));
        }
    };
}
