/// Logs at a level of the `log` crate, or prints where no logger would show it.
#[doc(hidden)]
#[macro_export]
macro_rules! complain {
    ($level:ident, $($text:tt)+) => {
        if $crate::log::log_enabled!($crate::log::Level::$level) {
            $crate::log::log!($crate::log::Level::$level, $($text)+);
        } else {
            use ::std::io::Write;
            // Destructors complain too, and `eprintln!` would panic on a closed pipe.
            let _ = writeln!(::std::io::stderr(), "vramkit: {}", format_args!($($text)+));
        }
    };
}
