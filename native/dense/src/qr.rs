//! Householder QR, with Nx's signs.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Conj, MatMut, MatRef};

use crate::{Failure, entries, scalar::Scalar, scaling, scratch};

pub fn qr<T: Scalar, Wide: Scalar>(
    a: &[T],
    [m, n, inner]: [usize; 3],
    q: &mut [T],
    r: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    if !entries::all_finite(a) {
        entries::fill_with_nan([q, r]);
        return Ok(());
    }
    let (mut packed, scale) = scaling::normalised_columns::<T, Wide>(a, m, n)?;
    let mut basis = scratch::zeros::<Wide>(m * inner)?;
    (0..inner).for_each(|k| basis[k * m + k] = Wide::one());
    let mut phases = scratch::collected(std::iter::repeat_n(Wide::one(), inner))?;
    if !a.is_empty() {
        factor(&mut packed, &mut basis, &mut phases, m, n, threads)?;
    }
    // Adding zero clears the negative zeros that a change of sign leaves.
    let zero = Wide::zero();
    entries::store(q, inner, |i, j| basis[j * m + i] * phases[j].conjugated() + zero);
    entries::store(r, n, |i, j| {
        if i <= j { (packed[j * m + i] * phases[i]).times(scale) + zero } else { zero }
    });
    Ok(())
}

/// Leaves R in the upper triangle of `packed`, and turns `basis` from the identity into Q.
fn factor<T: Scalar>(
    packed: &mut [T],
    basis: &mut [T],
    phases: &mut [T],
    m: usize,
    n: usize,
    threads: usize,
) -> Result<(), Failure> {
    let (steps, inner) = (m.min(n), phases.len());
    let par = scratch::parallelism(threads, m, n, inner);
    let block = recommended_block_size::<T>(m, n);
    let mut memory = scratch::for_faer(StackReq::any_of(&[
        qr_in_place_scratch::<T>(m, n, block, par, Default::default()),
        reflect_scratch::<T>(m, block, inner),
    ]))?;
    let stack = MemStack::new(&mut memory);
    let mut coefficients = scratch::zeros(block * steps)?;
    let mut coefficients = MatMut::from_column_major_slice_mut(&mut coefficients, block, steps);
    let mut packed = MatMut::from_column_major_slice_mut(packed, m, n);
    let mut basis = MatMut::from_column_major_slice_mut(basis, m, inner);
    qr_in_place(packed.rb_mut(), coefficients.rb_mut(), par, stack, Default::default());
    // The basis starts as the identity, so a block leaves the columns before its own as they are.
    for first in (0..steps).step_by(block).rev() {
        let own = first..steps.min(first + block);
        let (vectors, factor) =
            (packed.rb().get(first.., own.clone()), coefficients.rb().get(..own.len(), own));
        reflect(vectors, factor, Conj::No, basis.rb_mut().get_mut(first.., first..), par, stack);
    }
    choose_phases(packed.rb(), coefficients.rb(), phases);
    Ok(())
}

/// Nx reflects each column onto the positive axis, while faer picks the side away from it.
fn choose_phases<T: Scalar>(packed: MatRef<T>, coefficients: MatRef<T>, phases: &mut [T]) {
    let (block, steps) = coefficients.shape();
    let mut product = T::one();
    for k in 0..steps {
        // faer marks a column that needed no reflection with an infinite coefficient.
        if coefficients[(k % block, k)].finite() {
            phases[k] = packed[(k, k)].inverse_phase();
            product *= phases[k];
        }
    }
    // A square Q has the determinant of its reflections, which settles its last column.
    if phases.len() == packed.nrows() {
        phases[packed.nrows() - 1] *= product.inverse_phase();
    }
}
