//! The outcomes of replays for people.

use std::collections::BTreeSet;
use std::io::{self, Write};

use bytesize::{ByteSize, MIB};
use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Table, TableStyle,
};

use crate::arguments::{DeviceChoice, ReplayArguments};
use crate::outcome::Outcome;

const WIDTH: u16 = 100;
pub const STYLE: TableStyle = TableStyle::new().header_separator(LineStyle::none().fill('-'));

/// Writes nothing where there are no outcomes.
pub fn write(
    out: &mut impl Write,
    outcomes: &[Outcome],
    arguments: &ReplayArguments,
    device_name: &str,
) -> io::Result<()> {
    if outcomes.is_empty() {
        return Ok(());
    }
    let peers: BTreeSet<&str> =
        outcomes.iter().flat_map(|outcome| &outcome.recorded).map(|peer| &*peer.peer).collect();
    let (source, place) = match arguments.device {
        DeviceChoice::Sim => ("simulated", "a simulated GPU".into()),
        device => ("measured", format!("{device} ({device_name})")),
    };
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
    Ok(())
}

fn table(outcomes: &[Outcome], source: &str, peers: &BTreeSet<&str>) -> Table {
    let mut table = Table::new();
    table.load_style(STYLE).set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);

    let heading =
        |name: &str, source: &str| format!("{name}\n({source})\n{}", pair("held", "waste"));
    let mut header = vec!["\n\ntrace".into(), "\n\nlive".into(), heading("vramkit", source)];
    header.extend(peers.iter().map(|peer| heading(peer, "recorded")));
    table.set_header(header);

    for outcome in outcomes {
        let mut row = vec![
            outcome.name.clone(),
            mebibytes(outcome.summary.peak_live_bytes),
            held_and_waste(outcome, outcome.peak_held_bytes),
        ];
        row.extend(peers.iter().map(|&peer| {
            let recorded = outcome.recorded.iter().find(|recorded| recorded.peer == peer);
            recorded.map_or(pair("-", "-"), |recorded| held_and_waste(outcome, recorded.held_bytes))
        }));
        table.add_row(row);
    }

    // Only a long name wraps, never a figure.
    for column in table.column_iter_mut() {
        if column.index == 0 {
            column.set_padding((0, 0)).set_delimiter('/');
        } else {
            column.set_padding((3, 0)).set_constraint(ColumnConstraint::ContentWidth);
            column.set_cell_alignment(CellAlignment::Right);
        }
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

fn pair(held: &str, waste: &str) -> String {
    format!("{held} {waste:>7}")
}

fn mebibytes(bytes: u64) -> String {
    let decimals = if bytes < 100 * MIB { 2 } else { 0 };
    format!("{:.decimals$}", bytes as f64 / MIB as f64)
}
