//! The three changes of basis, each along both sides of a square of vectors.
//!
//! All need a processor with the level of `V`.

use crate::dot::vector::Vector;

/// `line` applied to each column of `square`, and then to each row.
macro_rules! both_ways {
    ($square:expr, $from:literal => $to:literal, |$line:pat_param| $body:expr) => {{
        let square: [[V; $from]; $from] = $square;
        let mut turned = [[square[0][0]; $from]; $to];
        for col in 0..$from {
            let mut column = square[0];
            for row in 0..$from {
                column[row] = square[row][col];
            }
            let $line = column;
            for (row, value) in $body.into_iter().enumerate() {
                turned[row][col] = value;
            }
        }
        let mut result = [[square[0][0]; $to]; $to];
        for row in 0..$to {
            let $line = turned[row];
            result[row] = $body;
        }
        result
    }};
}

#[inline(always)]
pub unsafe fn of_weights<V: Vector<Number = f32>>(taps: [[V; 3]; 3]) -> [[V; 4]; 4] {
    // SAFETY: passed on from the caller.
    unsafe {
        let half = V::splat(0.5);
        both_ways!(taps, 3 => 4, |[a, b, c]| {
            [a, a.add(c).add(b).mul(half), a.add(c).sub(b).mul(half), c]
        })
    }
}

#[inline(always)]
pub unsafe fn of_pixels<V: Vector<Number = f32>>(pixels: [[V; 4]; 4]) -> [[V; 4]; 4] {
    // SAFETY: passed on from the caller.
    unsafe { both_ways!(pixels, 4 => 4, |[a, b, c, d]| [a.sub(c), b.add(c), c.sub(b), b.sub(d)]) }
}

#[inline(always)]
pub unsafe fn of_products<V: Vector<Number = f32>>(products: [[V; 4]; 4]) -> [[V; 2]; 2] {
    // SAFETY: passed on from the caller.
    unsafe { both_ways!(products, 4 => 2, |[a, b, c, d]| [b.add(c).add(a), b.sub(c).sub(d)]) }
}
