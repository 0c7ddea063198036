//! `vramkit timings`, run as a user would.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const RECORDED: &str = include_str!("../../timing/tests/data/cudnn-conv-h100.csv");
const HEADER: &str = "layer,dtype,pass,algorithm,supported,time_us,workspace_bytes\n";

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    /// Standard output, or else the error.
    fn run(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vramkit"));
        let output = command.current_dir(&self.0).arg("timings").args(words.split(' ')).output();
        let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn show(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("show {words} --json")).unwrap()).unwrap()
    }

    #[track_caller]
    fn refuses(&self, words: &str, cause: &str) {
        let error = self.run(words).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn one_import_gives_the_total_at_every_budget() {
    let folder = Folder::with(&[("h100.csv", RECORDED)]);
    folder.run("import h100.csv -o cache").unwrap();
    let tables = folder.run("show cache").unwrap();
    assert!(tables.contains("resnet.conv1/f32/forward"));
    let totals = [(0, 163064.3), (16, 155334.5), (64, 108220.2), (256, 45962.6), (1024, 25557.1)];
    for (mib, total) in totals {
        let shown = folder.show(&format!("cache --budget {mib}MiB"));
        assert_eq!((&shown["total_time_us"], &shown["problems"]), (&total.into(), &72.into()));
        assert!(tables.contains(&total.to_string()));
    }
}

#[test]
fn halves_merge_into_the_whole() {
    let half = |parity: usize| {
        let rows = RECORDED.lines().skip(1 + parity).step_by(2);
        rows.fold(HEADER.to_owned(), |text, row| text + row + "\n")
    };
    let folder = Folder::with(&[("a.csv", &half(0)), ("b.csv", &half(1))]);
    for words in ["import a.csv -o a", "import b.csv -o b", "merge a b -o both", "merge b -o a"] {
        folder.run(words).unwrap();
    }
    assert_eq!(folder.show("both --budget 64MiB")["total_time_us"], 108220.2);
    assert_eq!(folder.show("a"), folder.show("both"));
}

#[test]
fn a_problem_that_nothing_fits_is_counted_apart() {
    let text = "\u{feff}Pass;Layer;Dtype;Algorithm;Supported;Time_us;Workspace_bytes\r\n\
                fwd;a;f32;0;TRUE;1.5;0\r\nfwd;b;f32;0;Yes;2;100.0\r\nfwd;b;f32;1;no;;\r\n";
    let folder = Folder::with(&[("t.csv", text)]);
    folder.run("import t.csv -o cache").unwrap();
    let shown = folder.show("cache --budget 99");
    assert_eq!((&shown["total_time_us"], &shown["unsolved"]), (&1.5.into(), &1.into()));
}

#[test]
fn pruning_removes_only_what_meets_every_condition() {
    let folder = Folder::with(&[("t.csv", RECORDED)]);
    folder.run("import t.csv -o cache --device G1 --library v1").unwrap();
    folder.run("import t.csv -o cache --device G1 --library v2").unwrap();
    let left_after = |words: &str| {
        folder.run(&format!("prune cache {words}")).unwrap();
        folder.show("cache")["problems"].as_u64().unwrap()
    };
    assert_eq!(left_after("--device G1 --older-than 1"), 144);
    assert_eq!(left_after("--device G1 --dry-run"), 144);
    assert_eq!(left_after("--library v1"), 72);
    assert_eq!(left_after("--key resnet.conv1/f32/forward"), 71);
    assert!((1..71).contains(&left_after("--max-size 4KiB")));
    assert!(fs::metadata(folder.0.path().join("cache")).unwrap().len() <= 4096);
    folder.refuses("prune cache", "required");
    folder.refuses("show cache --library v1", "has results for G1 with v2");
}

#[test]
fn a_bad_row_is_named_and_nothing_is_saved() {
    for (row, cause) in [
        ("a,f32,fwd,0,maybe,1,0", "line 2: `supported` is \"maybe\""),
        ("a,f32,fwd,0,yes,,0", "no value for `time_us`"),
        ("a,f32,fwd,0,yes,0,0", "`time_us` is \"0\""),
        ("a,f32,fwd,0,yes,1e300,0", "`time_us` is \"1e300\""),
        ("a,f32,fwd,0,yes,1,-4", "`workspace_bytes` is \"-4\""),
        ("a,f32/x,fwd,0,yes,1,0", "`dtype` is \"f32/x\""),
        ("a,f32,fwd,0,no\na,F32,fwd,1,no", "line 3: `dtype` is \"F32\", but must be spelled"),
        ("a\0,f32,fwd,0,no", "control characters"),
        ("", "no row"),
    ] {
        let folder = Folder::with(&[("t.csv", &format!("{HEADER}{row}"))]);
        folder.refuses("import t.csv -o cache", cause);
        assert!(!folder.0.path().join("cache").exists());
    }
}

#[test]
fn files_that_are_not_caches_are_refused_and_left_alone() {
    let folder = Folder::with(&[("t.csv", RECORDED), ("cut", "VRAMKITT")]);
    folder.refuses("import t.csv -o t.csv", "is not a timing cache");
    folder.refuses("show t.csv", "not a timing cache");
    folder.refuses("merge cut -o out", "cut: the timing cache is damaged");
    folder.refuses("prune missing --older-than 1", "cannot read missing");
    folder.refuses("show cut --budget -1", "give a size");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}
