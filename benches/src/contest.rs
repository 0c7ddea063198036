//! Several allocators on the same traces, in the same run.

use std::iter;

use anyhow::{Context, Result};
use vramkit::trace::Trace;

use crate::pass::Pass;
use crate::{Interface, NamedTrace, print_table};

const WARM_PASSES: usize = 4;

type Turn<'a> = dyn Fn(&Trace, &Pass) -> Result<Score> + 'a;

/// An allocator that is made anew for each turn, as a device has no room for several at once.
pub struct Contestant<'a> {
    name: &'static str,
    turn: Box<Turn<'a>>,
}

#[derive(Clone, Copy)]
struct Score {
    nanos: f64,
    /// Over the peak of live bytes: in the first pass, and in all of them.
    held: Option<(f64, f64)>,
}

impl<'a> Contestant<'a> {
    /// `open` makes the allocator, with the streams that the trace needs.
    pub fn new<I: Interface>(name: &'static str, open: impl Fn(&Trace) -> Result<I> + 'a) -> Self {
        let turn = move |trace: &Trace, pass: &Pass| {
            let peak_live = trace.summary().peak_live_bytes as f64;
            let held = |interface: &I| Some(interface.peak_held()? as f64 / peak_live);
            let mut interface = open(trace)?;
            pass.time(&mut interface)?;
            let held_at_first = held(&interface);
            let mut nanos = f64::INFINITY;
            for _ in 0..WARM_PASSES {
                nanos = nanos.min(pass.time(&mut interface)?);
            }
            Ok(Score { nanos, held: held_at_first.zip(held(&interface)) })
        };
        Self { name, turn: Box::new(turn) }
    }
}

/// Prints each contestant's time on each trace, also over the first one's, and what it held.
pub fn compare(contestants: &[Contestant], traces: &[NamedTrace], rounds: u32) -> Result<()> {
    let scores = traces.iter().map(|trace| best_scores(contestants, trace, rounds));
    let scores = scores.collect::<Result<Vec<_>>>()?;
    let header = || iter::once("trace").chain(contestants.iter().map(|one| one.name));
    let row = |name: &str, cells: Vec<String>| iter::once(name.into()).chain(cells).collect();
    let rows = |cells: fn(&[Score]) -> Vec<String>| {
        traces.iter().zip(&scores).map(move |(trace, scores)| row(&trace.name, cells(scores)))
    };

    let title = format!("Nanoseconds an event in a warm pass, and over {}.", contestants[0].name);
    let means = row("geometric mean", time_cells(&geometric_means(&scores)));
    print_table(&title, header(), rows(time_cells).chain([means]));
    let title = "Bytes held over the peak of live bytes: in the first pass, and in all passes.";
    print_table(title, header(), rows(held_cells));
    Ok(())
}

fn best_scores(contestants: &[Contestant], named: &NamedTrace, rounds: u32) -> Result<Vec<Score>> {
    let pass = Pass::new(&named.trace);
    let mut best = vec![Score { nanos: f64::INFINITY, held: None }; contestants.len()];
    for _ in 0..rounds {
        for (contestant, best) in contestants.iter().zip(&mut best) {
            let score = (contestant.turn)(&named.trace, &pass)
                .with_context(|| format!("{} failed on {}", contestant.name, named.name))?;
            if score.nanos < best.nanos {
                *best = score;
            }
        }
    }
    Ok(best)
}

fn geometric_means(by_trace: &[Vec<Score>]) -> Vec<Score> {
    let mean = |contestant: usize| {
        let logs = by_trace.iter().map(|scores| scores[contestant].nanos.ln());
        Score { nanos: (logs.sum::<f64>() / by_trace.len() as f64).exp(), held: None }
    };
    (0..by_trace[0].len()).map(mean).collect()
}

fn time_cells(scores: &[Score]) -> Vec<String> {
    let cell = |score: &Score| format!("{:.1} {:5.2}x", score.nanos, score.nanos / scores[0].nanos);
    scores.iter().map(cell).collect()
}

fn held_cells(scores: &[Score]) -> Vec<String> {
    let cell = |(first, all)| format!("{first:.3} {all:6.3}");
    scores.iter().map(|score| score.held.map_or("-".into(), cell)).collect()
}
