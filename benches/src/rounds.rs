use anyhow::Result;

/// The least of each case's times. A round gives one for each, so that the cases take turns.
pub fn best_of<const N: usize>(
    rounds: u32,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    (0..rounds).try_fold([f64::INFINITY; N], |best, _| {
        let times = round()?;
        Ok(std::array::from_fn(|case| best[case].min(times[case])))
    })
}
