//! Files as people save them read alike, and each fault is named with its line.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use vramkit_trace::{Event, Limits, Slot, StreamIndex, Trace, read_peers, read_trace};

const HEADER: &str = "op,id,bytes,stream\n";
const SAMPLE: &str =
    "op,id,bytes,stream\nstep,,,\nalloc,0,4096,0\nalloc,1,100,9\nuse,0,,9\nfree,0,,\nalloc,2,7,0\n";

fn read(file: impl AsRef<[u8]>) -> Trace {
    read_trace(file.as_ref(), Limits::default()).unwrap()
}

fn failure(file: impl Read, limits: Limits) -> String {
    read_trace(file, limits).unwrap_err().to_string()
}

#[track_caller]
fn assert_fails(file: impl AsRef<[u8]>, expected: &str) {
    let message = failure(file.as_ref(), Limits::default());
    assert!(message.starts_with(expected), "{message}");
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn rows_become_compact_events() {
    let trace = read(SAMPLE);
    let (default, side) = (StreamIndex::DEFAULT, StreamIndex(1));
    assert_eq!(
        trace.events(),
        [
            Event::Step,
            Event::Alloc { slot: Slot(0), bytes: 4096, stream: default },
            Event::Alloc { slot: Slot(1), bytes: 100, stream: side },
            Event::Use { slot: Slot(0), stream: side },
            Event::Free { slot: Slot(0), stream: default },
            Event::Alloc { slot: Slot(0), bytes: 7, stream: default },
        ]
    );
    assert_eq!((trace.summary().events, trace.summary().peak_live_bytes), (5, 4196));
    assert_eq!((trace.line(0), trace.line(5), trace.line(6)), (Some(2), Some(7), None));
}

#[test]
fn huge_ids_and_stream_numbers_take_no_room() {
    let trace = read(format!("{HEADER}alloc,{0},1,{0}\nfree,{0},,\nalloc,{0},1,{0}", u64::MAX));
    assert_eq!((trace.slots(), trace.streams()), (1, 2));
}

#[test]
fn every_way_of_saving_gives_the_same_events() {
    let each_row = |change: fn(Vec<&str>) -> String| -> Vec<u8> {
        let rows = SAMPLE.lines().map(|row| change(row.split(',').collect()) + "\n");
        rows.collect::<String>().into()
    };
    let (top, bottom) = SAMPLE.split_at(40);
    let files: [(&str, Vec<u8>); _] = [
        ("gzip", gzip(SAMPLE)),
        ("two gzip members", [gzip(top), gzip(bottom)].concat()),
        ("CRLF", SAMPLE.replace('\n', "\r\n").into()),
        ("CR", SAMPLE.replace('\n', "\r").into()),
        ("no last line end", SAMPLE.trim_end().into()),
        ("BOM", format!("\u{feff}{SAMPLE}").into()),
        ("gzipped BOM", gzip(&format!("\u{feff}{SAMPLE}"))),
        ("UTF-16", format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("semicolons", format!("sep=;\n{}", SAMPLE.replace(',', ";")).into()),
        ("tabs", SAMPLE.replace(',', "\t").into()),
        ("upper case", SAMPLE.to_uppercase().into()),
        ("blank rows", format!("\n{}", SAMPLE.replace('\n', "\n\n,,,\n  \n")).into()),
        ("spaces", SAMPLE.replace(',', " ,\u{a0}").into()),
        ("title", format!("\"Run 7, by id\nbytes,,,\n\n{SAMPLE}").into()),
        ("pandas' floats", SAMPLE.replace("4096,0", "4096.0,0.0").into()),
        ("short rows", each_row(|row| row.join(",").trim_end_matches(',').into())),
        ("quotes", each_row(|row| format!("\"{}\"", row.join("\",\"")))),
        ("reordered", each_row(|row| [row[3], row[2], row[0], row[1]].join(","))),
        ("extra columns", each_row(|row| format!("x,{},\"a, b\"", row.join(",")))),
    ];
    for (name, file) in files {
        let trace = read_trace(&*file, Limits::default()).unwrap_or_else(|e| panic!("{name}: {e}"));
        assert_eq!(trace.events(), read(SAMPLE).events(), "{name}");
    }
}

#[test]
fn a_bad_row_is_named_with_its_line_and_cause() {
    for (row, cause) in [
        ("malloc,1,8,0", "`op` is \"malloc\", but must be alloc, use, free or step"),
        (",1,8,0", "the row has no value for `op`"),
        ("alloc,1,8", "the row has no value for `stream`"),
        ("alloc,1,-8,0", "`bytes` is \"-8\", but must be a whole number"),
        ("alloc,1,1.000,0", "`bytes` is \"1.000\""),
        ("alloc,1,1.2E+09,0", "`bytes` is \"1.2E+09\""),
        ("alloc,1,1,024,0", "the row has more values than the header's 4 columns"),
        ("alloc,18446744073709551616,8,0", "`id` is \"18446744073709551616\""),
        ("alloc,1,18446744073709551615,0", "the live blocks add up to more"),
        ("alloc,0,8,0", "id 0 is allocated twice: it is still live from line 2"),
        ("free,1,,", "cannot free id 1, which is not live"),
        ("use,1,,1", "cannot use id 1, which is not live"),
        ("step,,,\"open", "a quote opens here and never closes"),
    ] {
        assert_fails(format!("{HEADER}alloc,0,8,0\n{row}\nstep,,,\n"), &format!("line 3: {cause}"));
    }
    assert_fails(format!("{SAMPLE}free,0,,"), "line 8: cannot free id 0");
}

#[test]
fn lines_are_counted_as_an_editor_does() {
    let text = "Title\n\nop,id,bytes,stream,note\n\nalloc,0,8,0,\"two\nlines\"\n\n\nfree,5,,\n";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_fails(text.replace('\n', line_end), "line 9: cannot free id 5");
    }
}

#[test]
fn a_bad_header_is_explained() {
    assert_fails("", "the file is empty");
    assert_fails("alloc,0,8,0\n", "no header near the top");
    assert_fails([0x80, 0x04, 0x95, 0xff, 0x00], "no header near the top");
    assert_fails("Title\nop;id;size;stream\n", "line 2: the header has no column `bytes`");
    assert_fails(
        "op,id,bytes,stream,ID\n",
        "line 1: the header has the column `id` more than once",
    );
}

#[test]
fn a_gzip_file_cut_anywhere_is_refused() {
    let file = gzip(SAMPLE);
    for length in 2..file.len() {
        let message = failure(&file[..length], Limits::default());
        assert!(message.contains("the gzip data is cut short"), "{length}: {message}");
    }
}

#[test]
fn reading_stops_at_each_limit() {
    let text_bytes = SAMPLE.len() as u32;
    let exact = Limits { events: 6, streams: 2, row_bytes: HEADER.len(), text_bytes };
    assert!(read_trace(SAMPLE.as_bytes(), exact).is_ok());
    for (limits, expected) in [
        (Limits { events: 5, ..exact }, "line 7: the trace passes the limit of 5 events"),
        (Limits { streams: 1, ..exact }, "line 4: the trace passes the limit of 1 streams"),
        (Limits { row_bytes: 18, ..exact }, "line 1: the row passes the limit of 18 bytes"),
        (Limits { text_bytes: text_bytes - 1, ..exact }, "line 7: the text passes the limit"),
    ] {
        let message = failure(SAMPLE.as_bytes(), limits);
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn endless_input_is_refused() {
    let limits = Limits { text_bytes: 1 << 20, ..Limits::default() };
    for (start, byte, expected) in [
        (String::new(), 0, "line 1: the row passes"),
        (format!("{HEADER}\""), b'\n', "line 2: the row passes"),
        (HEADER.into(), b'\n', "the text passes"),
    ] {
        let message = failure(start.as_bytes().chain(io::repeat(byte)), limits);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn peers_have_optional_figures() {
    let header =
        "Peer;trace;peak_live_bytes;held_bytes;smallest_limit_bytes;first_pass_ms;ns_per_event";
    let read = |rows| read_peers(format!("{header}\r\n{rows}").as_bytes(), Limits::default());
    let peers = read("caching;job;10;30;20;1.5;250\r\narena;job;10;;15;;").unwrap();
    assert_eq!(
        (&*peers[0].peer, &*peers[0].trace, peers[0].peak_live_bytes),
        ("caching", "job", 10)
    );
    let figures = peers
        .iter()
        .map(|p| (p.held_bytes, p.smallest_limit_bytes, p.first_pass_ms, p.ns_per_event));
    assert!(figures.eq([(Some(30), 20, Some(1.5), Some(250.0)), (None, 15, None, None)]));
    let message = read("caching;job;10;30;20;NaN;250").unwrap_err().to_string();
    assert!(message.starts_with("line 2: `first_pass_ms` is \"NaN\""), "{message}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_damaged_file_is_refused_or_gives_a_sound_trace(
        damage in prop::collection::vec(
            (0..SAMPLE.len(), prop::sample::select(&b"0129,;\"\r\n \xff"[..])),
            1..4,
        ),
    ) {
        let mut file = SAMPLE.as_bytes().to_vec();
        for (at, byte) in damage {
            file[at] = byte;
        }
        match read_trace(&*file, Limits::default()) {
            Err(error) => {
                let lines = file.split(|byte| b"\r\n".contains(byte)).count() as u32;
                prop_assert!(error.line.is_none_or(|line| (1..=lines).contains(&line)));
            }
            Ok(trace) => {
                let mut live = vec![false; trace.slots()];
                for &event in trace.events() {
                    let (slot, stream, before, after) = match event {
                        Event::Alloc { slot, stream, .. } => (slot, stream, false, true),
                        Event::Use { slot, stream } => (slot, stream, true, true),
                        Event::Free { slot, stream } => (slot, stream, true, false),
                        Event::Step => continue,
                    };
                    prop_assert_eq!(std::mem::replace(&mut live[slot.index()], after), before);
                    prop_assert!(stream.index() < trace.streams());
                }
            }
        }
    }
}
