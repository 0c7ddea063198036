//! The pool's own work in each kind of miss, in a small setting and a large one.

use anyhow::Result;
use vramkit_benches::print_table;

use crate::crowd::{Crowd, LARGE, SMALL};
use crate::scene::{Kind, MISSES, Scene, Setting, Tally};

const KINDS: [(Kind, &str); 5] = [
    (Kind::SmallGrowth, "growth, small block"),
    (Kind::Growth, "growth, large block"),
    (Kind::Takeover, "takeover"),
    (Kind::NewView, "stitch, new view"),
    (Kind::CachedView, "stitch, cached view"),
];

pub fn run(rounds: u32) -> Result<()> {
    println!("Misses on a device that does nothing: mean nanoseconds in up to {MISSES} requests.");
    println!(
        "Only those that proved to be of the row's kind count, and their number is in brackets."
    );
    println!("A takeover takes the memory of one other stream, whose work has always finished.\n");

    for (name, sizes) in [("small", SMALL), ("large", LARGE)] {
        let settings = [1_000, 100_000].map(|blocks| Setting {
            crowd: Crowd { streams: 4, blocks, sizes: sizes.clone() },
            others_free: false,
        });
        let title = format!("Among {name} live blocks on 4 streams, each beside a hole.");
        print_table(&title, header("1,000", "100,000"), rows(&settings, rounds)?);
    }
    for (others_free, doing) in
        [(false, "free nothing"), (true, "each free 1 MiB before each miss")]
    {
        let settings = [4, 64].map(|streams| Setting {
            crowd: Crowd { streams, blocks: 1_000, sizes: SMALL },
            others_free,
        });
        let title = format!("Among streams that {doing}.");
        print_table(&title, header("4", "64"), rows(&settings, rounds)?);
    }
    Ok(())
}

fn header<'a>(few: &'a str, many: &'a str) -> [&'a str; 5] {
    ["miss", "others' work", few, many, "ratio"]
}

fn rows(settings: &[Setting; 2], rounds: u32) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for (kind, name) in KINDS {
        for (others_busy, work) in [(false, "finished"), (true, "unfinished")] {
            let [few, many] = best_tallies(kind, settings, others_busy, rounds)?;
            let ratio = mean(few).zip(mean(many)).map(|(few, many)| format!("{:.2}x", many / few));
            let ratio = ratio.unwrap_or("-".into());
            rows.push(vec![name.into(), work.into(), cell(few), cell(many), ratio]);
        }
    }
    Ok(rows)
}

fn best_tallies(
    kind: Kind,
    settings: &[Setting; 2],
    others_busy: bool,
    rounds: u32,
) -> Result<[Tally; 2]> {
    let mut best = [Tally::default(); 2];
    for _ in 0..rounds {
        for (setting, best) in settings.iter().zip(&mut best) {
            let tally = Scene::new(kind, setting, others_busy)?.play()?;
            if best.misses == 0 || mean(tally) < mean(*best) {
                *best = tally;
            }
        }
    }
    Ok(best)
}

fn mean(tally: Tally) -> Option<f64> {
    (tally.misses > 0).then(|| tally.time.as_nanos() as f64 / f64::from(tally.misses))
}

fn cell(tally: Tally) -> String {
    mean(tally).map_or("never".into(), |nanos| format!("{nanos:.0} ({:2})", tally.misses))
}
