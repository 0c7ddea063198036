#!/bin/sh
# Writes LICENSE-THIRD-PARTY, which the wheel and the archive pick up. It needs cargo-about.
set -eu
cd "$(dirname "$0")/../.."
notices=.github/notices
cargo fetch --locked
cargo about generate --workspace --frozen --fail --config $notices/about.toml \
    --output-file LICENSE-THIRD-PARTY $notices/about.hbs
cat crates/report/assets/uplot/LICENSE >>LICENSE-THIRD-PARTY
