//! How iteration spaces are divided among threads; the counterpart of `space.cuh` and `Team`.

use tenrec_core::layout::Dim;

use crate::launch::Params;

/// 32-bit positions and offsets stay below this, which leaves room for a block to overshoot.
const NARROW_LIMIT: usize = (1 << 31) - (1 << 20);

pub fn size(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.size).product()
}

/// Whether a position in one of `spaces`, or an operand's offset over them all, may need 64 bits.
pub fn is_wide(spaces: &[&[Dim]]) -> bool {
    let dims = || spaces.iter().flat_map(|dims| dims.iter());
    let reach = |i: usize| {
        dims().map(|dim| dim.size as u128 * dim.strides[i].unsigned_abs() as u128).sum::<u128>()
    };
    let operands = dims().next().map_or(0, |dim| dim.strides.len());
    spaces.iter().any(|dims| size(dims) >= NARROW_LIMIT)
        || (0..operands).any(|i| reach(i) >= NARROW_LIMIT as u128)
}

/// The axis, counted in groups of `group` elements.
pub fn in_groups(dim: &Dim, group: usize) -> Dim {
    Dim {
        size: dim.size.div_ceil(group),
        strides: dim.strides.iter().map(|stride| stride * group as isize).collect(),
    }
}

/// Threads of a block that work on one result.
#[derive(Clone, Copy)]
pub struct Team {
    pub size: usize,
    /// How many threads apart its members are.
    spacing: usize,
}

impl Team {
    /// Neighbouring threads: as many as there are `shares` of work, if the block has that many.
    pub fn along(shares: usize, threads: usize) -> Self {
        Self { size: shares.next_power_of_two().min(threads), spacing: 1 }
    }

    /// Threads far apart, so that neighbours work on neighbouring `results`.
    pub fn across(shares: usize, results: usize, threads: usize) -> Self {
        Self::spread(shares.min(threads / results.next_power_of_two().min(32)), threads)
    }

    /// At least `members` threads, as far apart as the block allows.
    pub fn spread(members: usize, threads: usize) -> Self {
        let size = members.next_power_of_two();
        Self { size, spacing: threads / size }
    }

    pub fn blocks(self, teams: usize, threads: usize) -> usize {
        teams.div_ceil(threads / self.size)
    }
}

impl Params {
    pub fn team(&mut self, team: Team) -> &mut Self {
        self.halves(team.size.ilog2(), team.spacing.ilog2())
    }

    /// `dims` lists the outermost axis first.
    pub fn space(&mut self, dims: &[Dim]) -> &mut Self {
        self.count(size(dims));
        for dim in dims.iter().rev() {
            let (magic, shift) = reciprocal(dim.size);
            self.count(dim.size).halves(magic, shift).strides(&dim.strides);
        }
        self
    }
}

/// The multiplier and shift that divide by `divisor`. Wide kernels do not use them.
fn reciprocal(divisor: usize) -> (u32, u32) {
    let (divisor, shift) = (divisor as u128, divisor.next_power_of_two().ilog2());
    (((((1 << shift) - divisor) << 32) / divisor + 1) as u32, shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reciprocals_divide_exactly() {
        let largest = i32::MAX as u64;
        for divisor in (1..2000).chain([65535, 65537, 1 << 30, (1 << 30) + 1, NARROW_LIMIT as u64])
        {
            let (magic, shift) = reciprocal(divisor as usize);
            let last = largest / divisor * divisor;
            for n in [0, 1, divisor - 1, divisor, last - 1, last, largest] {
                let high = ((n * u64::from(magic)) >> 32) as u32;
                assert_eq!(u64::from((high + n as u32) >> shift), n / divisor, "{n} / {divisor}");
            }
        }
    }
}
