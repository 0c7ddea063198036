//! `vramkit timings`, run as a user would.

use std::fs;

use serde_json::Value;

use crate::folder::Folder;

const RECORDED: &str = include_str!("../../../timing/tests/data/cudnn-conv-h100.csv");
const HEADER: &str = "layer,dtype,pass,algorithm,supported,time_us,workspace_bytes\n";

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        files
            .iter()
            .fold(Self::empty(), |folder, (name, text)| folder.with_file(name, text.as_bytes()))
    }

    /// Gives standard output.
    #[track_caller]
    fn timings(&self, words: &str) -> String {
        let run = self.run(&format!("timings {words}"));
        assert_eq!(run.code, Some(0), "{}", run.err);
        run.out
    }

    fn show(&self, words: &str) -> Value {
        serde_json::from_str(&self.timings(&format!("show {words} --json"))).unwrap()
    }

    #[track_caller]
    fn refuses(&self, words: &str, cause: &str) {
        self.run(&format!("timings {words}")).fails(2, cause);
    }
}

#[test]
fn one_import_gives_the_total_at_every_budget() {
    let folder = Folder::with(&[("h100.csv", RECORDED)]);
    folder.timings("import h100.csv -o cache");
    let tables = folder.timings("show cache");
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
        folder.timings(words);
    }
    assert_eq!(folder.show("both --budget 64MiB")["total_time_us"], 108220.2);
    assert_eq!(folder.show("a"), folder.show("both"));
}

#[test]
fn a_problem_that_nothing_fits_is_counted_apart() {
    let text = "\u{feff}Pass;Layer;Dtype;Algorithm;Supported;Time_us;Workspace_bytes\r\n\
                fwd;a;f32;0;TRUE;1.5;0\r\nfwd;b;f32;0;Yes;2;100.0\r\nfwd;b;f32;1;no;;\r\n";
    let folder = Folder::with(&[("t.csv", text)]);
    folder.timings("import t.csv -o cache");
    let shown = folder.show("cache --budget 99");
    assert_eq!((&shown["total_time_us"], &shown["unsolved"]), (&1.5.into(), &1.into()));
}

#[test]
fn pruning_removes_only_what_meets_every_condition() {
    let folder = Folder::with(&[("t.csv", RECORDED)]);
    folder.timings("import t.csv -o cache --device G1 --library v1");
    folder.timings("import t.csv -o cache --device G1 --library v2");
    let left_after = |words: &str| {
        folder.timings(&format!("prune cache {words}"));
        folder.show("cache")["problems"].as_u64().unwrap()
    };
    assert_eq!(left_after("--device G1 --older-than 1"), 144);
    assert_eq!(left_after("--device G1 --dry-run"), 144);
    assert_eq!(left_after("--library v1"), 72);
    assert_eq!(left_after("--key resnet.conv1/f32/forward"), 71);
    assert!((1..71).contains(&left_after("--max-size 4KiB")));
    assert!(fs::metadata(folder.path("cache")).unwrap().len() <= 4096);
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
        assert!(!folder.path("cache").exists());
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
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 2);
}

#[test]
fn a_damaged_output_is_set_aside_with_one_warning() {
    let folder = Folder::with(&[("t.csv", RECORDED), ("cut", "VRAMKITT")]);
    let run = folder.run("timings import t.csv -o cut --device H100 --library cuDNN");
    assert_eq!((run.code, run.err.matches("set aside").count()), (Some(0), 1), "{}", run.err);
    assert_eq!(fs::read(folder.path("cut.damaged")).unwrap(), b"VRAMKITT");
}
