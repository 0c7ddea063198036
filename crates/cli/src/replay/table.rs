//! The outcomes of replays for people.

use std::collections::BTreeSet;
use std::io::{self, Write};

use bytesize::{ByteSize, MIB};
use comfy_table::{ColumnConstraint, ContentArrangement, Table, TableStyle};
use vramkit_report::Saving;

use super::Arguments;
use super::outcome::Outcome;
use crate::arguments::DeviceChoice;
use crate::print;

const WIDTH: u16 = 100;

/// Writes nothing where there are no outcomes.
pub fn write(
    out: &mut impl Write,
    outcomes: &[Outcome],
    arguments: &Arguments,
    place: &str,
) -> io::Result<()> {
    if outcomes.is_empty() {
        return Ok(());
    }
    let peers: BTreeSet<&str> =
        outcomes.iter().flat_map(|outcome| &outcome.recorded).map(|peer| &*peer.peer).collect();
    let source = if arguments.device == DeviceChoice::Sim { "simulated" } else { "measured" };
    writeln!(out, "Peak memory in MiB. Waste is what was held beyond the peak of live bytes.\n")?;
    writeln!(out, "{}\n", table(outcomes, source, &peers).trim_fmt())?;
    let limit =
        arguments.limit.map_or("no limit".into(), |l| format!("a limit of {}", ByteSize(l)));
    writeln!(out, "{source}: the pool ran just now on {place}, with {limit}.")?;
    if !peers.is_empty() {
        writeln!(
            out,
            "recorded: measured earlier on an H100, with default settings and no limit."
        )?;
    }
    if arguments.fit {
        writeln!(out, "fit: the smallest limit at which the job ran on a simulated GPU.")?;
    }
    outcomes.iter().try_for_each(|outcome| write_notes(out, outcome))
}

fn write_notes(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let with_failure = outcome.failure.and(outcome.fit).map(|fit| match fit.with_failure {
        Some(limit) => format!("With the request that failed, it needs {} MiB.", mebibytes(limit)),
        None => "With the request that failed, it fits no GPU.".into(),
    });
    let mut notes = Table::new();
    notes.load_style(TableStyle::new()).set_content_arrangement(ContentArrangement::Dynamic);
    notes
        .set_width(WIDTH)
        .add_rows(outcome.notes.iter().chain(&with_failure).map(|note| ["-", note]));
    notes.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    if notes.is_empty() {
        Ok(())
    } else {
        writeln!(out, "\n{}:\n{}", outcome.name, notes.trim_fmt())
    }
}

fn table(outcomes: &[Outcome], source: &str, peers: &BTreeSet<&str>) -> Table {
    let heading =
        |name: &str, source: &str| format!("{name}\n({source})\n{}", pair("held", "waste"));
    let mut header = vec!["\n\ntrace".into(), "\n\nlive".into(), heading("vramkit", source)];
    let has_own = outcomes.iter().any(|outcome| outcome.recorded_peak_held_bytes.is_some());
    if has_own {
        header.extend([
            heading("the job", "in the file"),
            format!("\nsaving\n{}", pair("MiB", "share")),
        ]);
    }
    if outcomes[0].fit.is_some() {
        header.push("\n\nfit".into());
    }
    header.extend(peers.iter().map(|peer| heading(peer, "recorded")));
    let mut table = print::table(header);
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);

    for outcome in outcomes {
        let mut row = vec![
            outcome.name.clone(),
            mebibytes(outcome.summary.peak_live_bytes),
            held_and_waste(outcome, outcome.peak_held_bytes),
        ];
        if has_own {
            let own = outcome.recorded_peak_held_bytes.map(|held| held_and_waste(outcome, held));
            row.extend(
                [own, outcome.saving.map(saving)].map(|cell| cell.unwrap_or(pair("-", "-"))),
            );
        }
        row.extend(outcome.fit.map(|fit| fit.granted.map_or("-".into(), mebibytes)));
        row.extend(peers.iter().map(|&peer| {
            let recorded = outcome.recorded.iter().find(|recorded| recorded.peer == peer);
            recorded.map_or(pair("-", "-"), |recorded| held_and_waste(outcome, recorded.held_bytes))
        }));
        table.add_row(row);
    }

    // Only a long name wraps, never a figure.
    for figures in table.column_iter_mut().skip(1) {
        figures.set_constraint(ColumnConstraint::ContentWidth);
    }
    table
}

fn held_and_waste(outcome: &Outcome, held_bytes: u64) -> String {
    let waste = match outcome.waste(held_bytes) {
        None => "-".into(),
        // A few bytes in one page would give a percentage of many digits.
        Some(share) if share >= 9.99 => ">999%".into(),
        Some(share) => format!("{:.1}%", 100.0 * share),
    };
    pair(&mebibytes(held_bytes), &waste)
}

fn saving(saving: Saving) -> String {
    let sign = match saving.bytes {
        ..0 => "-",
        _ if saving.is_upper_bound => "<=",
        _ => "",
    };
    let bytes = format!("{sign}{}", mebibytes(saving.bytes.unsigned_abs()));
    pair(&bytes, &format!("{:.1}%", 100.0 * saving.share))
}

fn pair(held: &str, waste: &str) -> String {
    format!("{held} {waste:>7}")
}

fn mebibytes(bytes: u64) -> String {
    let decimals = if bytes < 100 * MIB { 2 } else { 0 };
    format!("{:.decimals$}", bytes as f64 / MIB as f64)
}
