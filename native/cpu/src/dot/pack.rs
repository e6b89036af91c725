//! Copies a block of an operand into the order that the innermost loop reads it in, and widens it.

use smallvec::SmallVec;

use super::product::Operand;
use super::vector::{Element, by_element};
use crate::simd::{Level, prefetch, vectorized};
use crate::transpose::transpose_8x8;

pub const GROUP: usize = 8;

/// The elements at `depth[k] + across[j]`.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub from: Operand,
    pub depth: &'a [isize],
    pub across: &'a [isize],
    /// How many steps of `depth` apart neighbours in memory may be.
    pub period: usize,
}

/// Writes the block to `to[j / width][k][j % width]`, with columns up to a multiple of `padded_to`.
///
/// # Safety
/// Those elements are valid on either side, and those that are read lie in one buffer. `width` and
/// `padded_to` are multiples of [`GROUP`].
pub unsafe fn pack(to: *mut u8, width: usize, padded_to: usize, block: Block) {
    by_element!(block.from.dtype, E => vectorized(
        #[inline(always)]
        // SAFETY: passed on from the caller.
        |level| unsafe { pack_as::<E>(level, to.cast(), width, padded_to, block) }
    ));
}

#[inline(always)]
fn is_run(offsets: &[isize], period: usize) -> bool {
    offsets.len() > (GROUP - 1) * period
        && (0..GROUP).all(|i| offsets[i * period] == offsets[0] + i as isize)
}

/// Whether a group takes every other element, as windows with a stride of 2 do.
#[inline(always)]
fn alternates(group: &[isize]) -> bool {
    group.len() == GROUP && (0..GROUP).all(|i| group[i] == group[0] + 2 * i as isize)
}

/// # Safety
/// As for [`pack`].
#[inline(always)]
unsafe fn pack_as<E: Element>(
    level: Level,
    to: *mut E::Number,
    width: usize,
    padded_to: usize,
    block: Block,
) {
    let (from, Block { depth, across, period, .. }) = (block.from.start::<E>(), block);
    let mut runs = SmallVec::<[(*mut E::Number, *const E); 64]>::new();
    let (mut alternating, mut depth_runs) = (runs.clone(), None);
    // SAFETY: each access is to an element that the caller vouches for.
    unsafe {
        for first in (0..across.len().next_multiple_of(padded_to)).step_by(GROUP) {
            let to = to.add(first / width * width * depth.len() + first % width);
            let group = &across[first.min(across.len())..across.len().min(first + GROUP)];
            if is_run(group, 1) {
                runs.push((to, from.wrapping_offset(group[0])));
                continue;
            }
            if alternates(group) {
                alternating.push((to, from.wrapping_offset(group[0])));
                continue;
            }
            // Padding is zeros, over which a run that ends with the last column may be written.
            let overhang = (first + GROUP).saturating_sub(across.len());
            let ends_run = overhang < GROUP
                && overhang <= first % width
                && is_run(&across[first - overhang..], 1);
            if group.is_empty() || ends_run {
                (0..depth.len()).for_each(|k| to.add(k * width).write_bytes(0, GROUP));
                runs.extend(
                    ends_run.then(|| {
                        (to.sub(overhang), from.wrapping_offset(across[first - overhang]))
                    }),
                );
                continue;
            }
            // Columns past the last repeat it; their results are dropped.
            let column = |j: usize| from.wrapping_offset(across[(first + j).min(across.len() - 1)]);
            let (columns, next) = (std::array::from_fn::<_, GROUP, _>(column), column(GROUP));
            let ahead = (next as isize).wrapping_sub(columns[0] as isize);
            let (starts, others) = &*depth_runs.get_or_insert_with(|| find_runs(depth, period));
            for &k in starts {
                let lines = columns.map(|column| column.wrapping_offset(depth[usize::from(k)]));
                lines.iter().for_each(|line| prefetch(line.wrapping_byte_offset(ahead)));
                transpose(level, to.add(usize::from(k) * width), period * width, lines);
            }
            for &k in others {
                for (j, column) in columns.iter().enumerate() {
                    *to.add(usize::from(k) * width + j) =
                        (*column.wrapping_offset(depth[usize::from(k)])).widened();
                }
            }
        }
        for (k, &step) in depth.iter().enumerate().filter(|_| !runs.is_empty()) {
            let ahead = depth[(k + 4).min(depth.len() - 1)];
            for &(to, from) in &runs {
                prefetch(from.wrapping_offset(ahead));
                *to.add(k * width).cast() = widened(from.wrapping_offset(step));
            }
        }
        for &(to, from) in &alternating {
            for (k, &step) in depth.iter().enumerate() {
                *to.add(k * width).cast() = every_other(from.wrapping_offset(step));
            }
        }
    }
}

type Steps = SmallVec<[u16; 160]>;

/// The steps that start a group of neighbours in memory, and the steps in no such group.
fn find_runs(depth: &[isize], period: usize) -> (Steps, Steps) {
    let (mut starts, mut others, mut k) = (Steps::new(), Steps::new(), 0);
    while k < depth.len() {
        if k + GROUP * period <= depth.len() && (k..k + period).all(|k| is_run(&depth[k..], period))
        {
            starts.extend(k as u16..(k + period) as u16);
            k += GROUP * period;
        } else {
            others.push(k as u16);
            k += 1;
        }
    }
    (starts, others)
}

/// # Safety
/// A group of elements is readable.
#[inline(always)]
unsafe fn widened<E: Element>(from: *const E) -> [E::Number; GROUP] {
    let mut numbers = [num_traits::zero(); GROUP];
    // SAFETY: passed on from the caller.
    numbers.iter_mut().enumerate().for_each(|(i, slot)| *slot = unsafe { *from.add(i) }.widened());
    numbers
}

/// # Safety
/// Those elements, and the ones between them, are readable.
#[inline(always)]
unsafe fn every_other<E: Element>(from: *const E) -> [E::Number; GROUP] {
    // SAFETY: passed on from the caller.
    let [early, late] = unsafe { [widened(from), widened(from.add(GROUP - 1))] };
    std::array::from_fn(|i| if 2 * i < GROUP { early[2 * i] } else { late[2 * i + 1 - GROUP] })
}

/// # Safety
/// As for [`transpose_8x8`].
#[inline(always)]
unsafe fn transpose<E: Element>(
    level: Level,
    to: *mut E::Number,
    stride: usize,
    lines: [*const E; GROUP],
) {
    // SAFETY: passed on from the caller.
    unsafe {
        if size_of::<E>() == size_of::<E::Number>() {
            return transpose_8x8(level, to, stride as isize, lines.map(|line| line.cast()));
        }
        let mut numbers = [[num_traits::zero(); GROUP]; GROUP];
        for (slot, line) in numbers.iter_mut().zip(lines) {
            *slot = widened(line);
        }
        transpose_8x8(level, to, stride as isize, numbers.each_ref().map(|line| line.as_ptr()));
    }
}
