//! The header that the PyTorch class includes is the one that the source gives.

use std::path::Path;

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = [
        "src/bridge/mod.rs",
        "../adapter/src/ledger.rs",
        "../adapter/src/statistics.rs",
        "../core/src/handles.rs",
    ];
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = sources.iter().fold(builder, |builder, file| builder.with_src(root.join(file)));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    let header = root.join("python/vramkit/torch/csrc/bridge.h");
    if std::env::var_os("VRAMKIT_BLESS").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    let is_current = std::fs::read(header).unwrap() == generated;
    assert!(is_current, "run `VRAMKIT_BLESS=1 cargo test -p vramkit-py`");
}
