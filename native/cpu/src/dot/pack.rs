//! Copies a block of an operand into the order that the innermost loop reads it in, as f32.

use smallvec::SmallVec;

use super::product::Operand;
use super::vector::{Element, by_element};
use crate::simd::{Level, prefetch, vectorized};
use crate::tile::transpose_8x8;

pub const GROUP: usize = 8;

/// Writes the element at `depth[k] + across[j]` to `to[j / width][k][j % width]`, and zeros up to
/// the end of the last panel.
///
/// # Safety
/// Those elements are valid on either side, and `width` is a multiple of [`GROUP`].
pub unsafe fn pack(to: *mut f32, width: usize, from: Operand, depth: &[isize], across: &[isize]) {
    by_element!(from.dtype, E => vectorized(
        #[inline(always)]
        // SAFETY: passed on from the caller.
        |level| unsafe { pack_as::<E>(level, to, width, from.start(), depth, across) }
    ));
}

#[inline(always)]
fn is_run(offsets: &[isize]) -> bool {
    offsets.len() == GROUP
        && (0..GROUP).fold(true, |all, i| all & (offsets[i] == offsets[0] + i as isize))
}

/// # Safety
/// As for [`pack`].
#[inline(always)]
unsafe fn pack_as<E: Element>(
    level: Level,
    to: *mut f32,
    width: usize,
    from: *const E,
    depth: &[isize],
    across: &[isize],
) {
    let mut runs = SmallVec::<[(*mut f32, *const E); 64]>::new();
    let depth_runs: SmallVec<[bool; 64]> = depth.chunks(GROUP).map(is_run).collect();
    // SAFETY: each access is to an element that the caller vouches for.
    unsafe {
        for first in (0..across.len().next_multiple_of(width)).step_by(GROUP) {
            let to = to.add(first / width * width * depth.len() + first % width);
            let group = &across[first.min(across.len())..across.len().min(first + GROUP)];
            if is_run(group) {
                runs.push((to, from.wrapping_offset(group[0])));
                continue;
            }
            let next = across.get(first + GROUP).map_or(0, |next| next - group[0]);
            for (i, (steps, &adjoin)) in depth.chunks(GROUP).zip(&depth_runs).enumerate() {
                let to = to.add(i * GROUP * width);
                if adjoin && group.len() == GROUP {
                    let lines: [*const E; GROUP] =
                        std::array::from_fn(|j| from.offset(steps[0] + group[j]));
                    lines.iter().for_each(|line| prefetch(line.wrapping_offset(next)));
                    transpose(level, to, width, lines);
                    continue;
                }
                for (k, step) in steps.iter().enumerate() {
                    let line = &mut *to.add(k * width).cast::<[f32; GROUP]>();
                    *line = [0.0; GROUP];
                    line.iter_mut()
                        .zip(group)
                        .for_each(|(slot, at)| *slot = (*from.offset(step + at)).single());
                }
            }
        }
        for (k, &step) in depth.iter().enumerate() {
            let ahead = depth[(k + 4).min(depth.len() - 1)];
            for &(to, from) in &runs {
                prefetch(from.wrapping_offset(ahead));
                *to.add(k * width).cast() = widened(from.wrapping_offset(step));
            }
        }
    }
}

/// # Safety
/// A group of elements is readable.
#[inline(always)]
unsafe fn widened<E: Element>(from: *const E) -> [f32; GROUP] {
    let mut singles = [0.0; GROUP];
    // SAFETY: passed on from the caller.
    singles.iter_mut().enumerate().for_each(|(i, slot)| *slot = unsafe { *from.add(i) }.single());
    singles
}

/// # Safety
/// As for [`transpose_8x8`].
#[inline(always)]
unsafe fn transpose<E: Element>(
    level: Level,
    to: *mut f32,
    width: usize,
    lines: [*const E; GROUP],
) {
    // SAFETY: passed on from the caller.
    unsafe {
        if size_of::<E>() == 4 {
            return transpose_8x8(level, to, width as isize, lines.map(|line| line.cast()));
        }
        let mut singles = [[0.0; GROUP]; GROUP];
        for (slot, line) in singles.iter_mut().zip(lines) {
            *slot = widened(line);
        }
        transpose_8x8(level, to, width as isize, singles.each_ref().map(|line| line.as_ptr()));
    }
}
