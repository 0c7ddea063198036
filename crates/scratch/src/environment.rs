use std::env;

use vramkit_sync::complain;

const MIB: u64 = 1 << 20;

/// The limit in bytes that the environment variable `name` gives as a whole number of MiB.
///
/// Spaces around the number are ignored. If the variable is unset or empty, this is
/// `default_bytes`. So it is for any other text, with a warning through the `log` crate, or on
/// standard error where no logger would show it.
///
/// ```
/// use vramkit_scratch::{Budget, limit_from_env};
///
/// let budget = Budget::per_operation(limit_from_env("MY_WORKSPACE_LIMIT_IN_MB", 8 << 30));
/// assert_eq!(budget.limit(), 8 << 30);
/// ```
pub fn limit_from_env(name: &str, default_bytes: u64) -> u64 {
    let value = env::var_os(name).unwrap_or_default();
    let text = value.to_string_lossy();
    if text.trim().is_empty() {
        return default_bytes;
    }
    text.trim().parse::<u64>().ok().and_then(|mib| mib.checked_mul(MIB)).unwrap_or_else(|| {
        complain!(
            Warn,
            "{name} is {text:?}, but must be a whole number of MiB up to {}; \
             using the default of {default_bytes} bytes",
            u64::MAX / MIB
        );
        default_bytes
    })
}
