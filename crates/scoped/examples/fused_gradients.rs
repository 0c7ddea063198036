//! Three threads write gradients on streams of their own, and one operation reduces them all.

use std::thread;

use vramkit_pool::Pool;
use vramkit_scoped::{Field, Layout, Result, Slab, Span, Step, Steps};
use vramkit_sim::{Lag, SimDevice};

type Memory = Pool<SimDevice>;

const SLAB_ID: u64 = 100;
/// The id of each gradient, and its number of elements.
const GRADIENTS: [(u64, usize); 3] = [(101, 1000), (102, 10), (103, 4096)];

fn main() -> Result<()> {
    let pool = Pool::new(SimDevice::builder().lag(Lag::Launches(8)).build())?;
    let (stream, steps) = (pool.stream()?, Steps::new());
    let layout = Layout::<f32>::new(GRADIENTS.map(|(_, len)| len))?;

    for number in 1..=3 {
        let step = steps.step(number);
        step.add(SLAB_ID, Slab::new(&stream, &layout)?)?;
        let fields = thread::scope(|scope| {
            let (pool, step) = (&pool, &step);
            let threads = GRADIENTS
                .map(|(id, len)| scope.spawn(move || backward(pool, step, id, len, number as f32)));
            threads.into_iter().map(|it| it.join().expect("no panic")).collect::<Result<Vec<_>>>()
        });
        // Had a producer failed, its claim would be waited for no longer.
        steps.end(number);

        let mut span = Span::concat(fields?)?;
        span.zero_padding(&stream)?;
        // An all-reduce would take `span.use_on(&stream)?` and `span.len()`. Here the host averages
        // with a peer whose gradients are all zero.
        let mean = Vec::from_iter(span.to_vec(&stream)?.iter().map(|gradient| gradient / 2.0));
        span.copy_from_slice(&stream, &mean)?;

        print!("step {number}: reduced {} elements at once;", span.len());
        for mut field in span.split() {
            print!(" field {} has {}", field.index(), field.to_vec(&stream)?[0]);
        }
        println!();
    }
    println!("{} bytes are live at the end", pool.usage().live);
    Ok(())
}

fn backward(
    pool: &Memory,
    step: &Step<Memory>,
    id: u64,
    len: usize,
    loss: f32,
) -> Result<Field<f32, Memory>> {
    let mut gradient = step.claim(id, len)?;
    gradient.copy_from_slice(&pool.stream()?, &vec![loss * id as f32; len])?;
    Ok(gradient)
}
