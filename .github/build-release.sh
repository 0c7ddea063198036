#!/bin/sh
# Builds the wheel, and an archive of the program and the C library, into target/dist.
# The argument is the platform that the wheel must suit, such as manylinux2014.
# Run notices/write.sh first.
set -eu
platform=${1:?usage: $0 PLATFORM}
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/python"
"$work/python/bin/pip" install --quiet --constraint crates/py/tests/tools.txt maturin
"$work/python/bin/maturin" build --release --locked --strip --compatibility "$platform" \
    --out "$target/dist"

cargo build --release --locked -p vramkit-cli -p vramkit-capi
version=$("$target/release/vramkit" --version)
name=vramkit-${version#vramkit }-$(uname -m)-linux
crates/capi/install.sh "$work/$name" "$target/release"
install -D "$target/release/vramkit" "$work/$name/bin/vramkit"
strip "$work/$name/bin/vramkit" "$work/$name/lib/libvramkit_capi.so"
mkdir -p "$work/$name/share/doc/vramkit"
cp README.md LICENSE-APACHE LICENSE-MIT LICENSE-THIRD-PARTY "$work/$name/share/doc/vramkit"
tar --create --gzip --owner 0 --group 0 --file "$target/dist/$name.tar.gz" --directory "$work" "$name"
