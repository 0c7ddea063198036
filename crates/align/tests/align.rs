//! Alignment against known cases, and against a model whose integers are too wide to wrap.

use proptest::prelude::*;
use vramkit_align::{AlignError, Alignment, Fit, align};

const MAX: u64 = u64::MAX;

/// What `align` must give, with `Err(())` for any error.
fn model(alignment: u64, size: u64, address: u64, space: u64) -> Result<Option<Fit>, ()> {
    let arguments = [alignment, size, address, space].map(u128::from);
    let [alignment, size, address, space] = arguments;
    if arguments.contains(&0) || alignment.count_ones() != 1 || address + space > MAX.into() {
        return Err(());
    }
    let skipped = (alignment - address % alignment) % alignment;
    Ok((skipped + size <= space)
        .then(|| Fit { address: (address + skipped) as u64, space: (space - skipped) as u64 }))
}

#[track_caller]
fn assert_as_model(alignment: u64, size: u64, address: u64, space: u64) {
    assert_eq!(
        align(alignment, size, address, space).map_err(drop),
        model(alignment, size, address, space),
        "align({alignment}, {size}, {address}, {space})"
    );
}

/// Each edge and its two neighbours.
fn around<const N: usize>(edges: [u64; N]) -> impl Iterator<Item = u64> {
    edges.into_iter().flat_map(|edge| [edge.wrapping_sub(1), edge, edge.wrapping_add(1)])
}

#[test]
fn known_cases() {
    assert_eq!(align(512, 512, 512, 512), Ok(Some(Fit { address: 512, space: 512 })));
    assert_eq!(align(512, 189, 1, 700), Ok(Some(Fit { address: 512, space: 189 })));
    assert_eq!(align(512, 190, 1, 700), Ok(None));
    assert_eq!(align(512, 1, MAX - 99, 50), Ok(None), "rounding up must not wrap to 0");
    assert_eq!(align(3, 1, 8, 16), Err(AlignError::NotPowerOfTwo(3)));
}

#[test]
fn each_bad_argument_is_named() {
    assert_eq!(align(0, 1, 1, 1), Err(AlignError::Zero("alignment")));
    assert_eq!(align(1, 0, 1, 1), Err(AlignError::Zero("size")));
    assert_eq!(align(1, 1, 0, 1), Err(AlignError::Zero("address")));
    assert_eq!(align(1, 1, 1, 0), Err(AlignError::Zero("space")));
    assert_eq!(align(1, 1, MAX, 1), Err(AlignError::Overflow { address: MAX, space: 1 }));
}

#[test]
fn both_sides_of_every_edge() {
    for space in [1, 2, 3, 4, 7, 8, 9, 10, 16, 32, 511, 512, 513, 700, 12345, 1 << 32] {
        for alignment in (0..64).map(|shift| 1 << shift).take_while(|&a| a <= 4 * space) {
            let last_multiple = MAX - (alignment - 1);
            for address in around([1, alignment, 2 * alignment, space, MAX - space, last_multiple])
            {
                let usable = model(alignment, 1, address, space).ok().flatten();
                for size in around([1, alignment, space, usable.map_or(0, |fit| fit.space)]) {
                    assert_as_model(alignment, size, address, space);
                }
            }
        }
    }
}

/// Uniform numbers are all huge, so this spreads them over every magnitude, from both ends.
fn number() -> impl Strategy<Value = u64> {
    let any_magnitude = (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    prop_oneof![3 => any_magnitude.clone(), 1 => any_magnitude.prop_map(|n| MAX - n)]
}

fn power_of_two() -> impl Strategy<Value = u64> {
    (0..u64::BITS).prop_map(|shift| 1u64 << shift)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(10_000))]

    #[test]
    fn align_agrees_with_the_model(
        alignment in prop_oneof![9 => power_of_two(), 1 => number()],
        size in number(),
        address in number(),
        space in number(),
    ) {
        assert_as_model(alignment, size, address, space);
    }

    #[test]
    fn rounding_agrees_with_division(bytes in power_of_two(), value in number()) {
        let alignment = Alignment::new(bytes).unwrap();
        prop_assert_eq!(alignment.round_down(value), value / bytes * bytes);
        prop_assert_eq!(alignment.round_up(value), value.div_ceil(bytes).checked_mul(bytes));
        prop_assert_eq!(alignment.divides(value), value % bytes == 0);
    }
}
