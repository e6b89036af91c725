//! Householder's method by strips of columns, which threads share. Each strip takes the same steps
//! on any number of threads.

use std::sync::OnceLock;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect_back,
};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::reborrow::{IntoConst, ReborrowMut};
use faer::{Conj, MatMut, MatRef, Par};

use crate::{Failure, agenda, scalar::Scalar, scratch};

/// Smaller matrices are one strip.
const NARROWEST: usize = 32;

/// The reflections of one strip, from its diagonal down, in blocks as high as its coefficients.
#[derive(Clone, Copy)]
struct Panel<'a, T> {
    vectors: MatRef<'a, T>,
    coefficients: MatRef<'a, T>,
}

struct Strip<'a, T> {
    place: usize,
    columns: MatMut<'a, T>,
    role: Role<'a, T>,
}

enum Role<'a, T> {
    /// Takes the earlier panels as they are done, and then becomes one, with these coefficients.
    Factor { taken: usize, coefficients: MatMut<'a, T> },
    /// Starts as part of the identity, which later panels would leave as it is.
    Basis,
}

/// Leaves R in the upper triangle of `packed`, and turns `basis` from the identity into Q. Both
/// are by columns of `m`. Returns, for each step, whether it needed a reflection.
pub fn factor<T: Scalar>(
    packed: &mut [T],
    basis: &mut [T],
    m: usize,
    threads: usize,
) -> Result<Vec<bool>, Failure> {
    let n = packed.len() / m;
    let (steps, block) = (m.min(n), recommended_block_size::<T>(m, n));
    let width = block.max(NARROWEST);
    let mut coefficients = scratch::zeros::<T>(block * steps)?;
    let panels = scratch::collected((0..steps.div_ceil(width)).map(|_| OnceLock::new()))?;
    let matrix = |rows: usize| move |values| by_columns(values, rows);
    let mut own = coefficients.chunks_mut(block * width).map(matrix(block));
    let factors =
        packed.chunks_mut(m * width).map(matrix(m)).enumerate().map(|(place, columns)| {
            let coefficients = own.next().unwrap_or_else(|| by_columns(&mut [], block));
            Strip { place, columns, role: Role::Factor { taken: 0, coefficients } }
        });
    let bases = basis.chunks_mut(m * width).map(matrix(m)).enumerate();
    let request = StackReq::any_of(&[
        qr_in_place_scratch::<T>(m, width, block, Par::Seq, Default::default()),
        reflect_scratch::<T>(m, block, width),
    ]);
    agenda::work_through(
        factors.chain(bases.map(|(place, columns)| Strip { place, columns, role: Role::Basis })),
        threads,
        |strip| strip.awaited(panels.len()).is_none_or(|place| panels[place].get().is_some()),
        |strip| Ok(strip.advance(&panels, width, MemStack::new(&mut scratch::for_faer(request)?))),
    )?;
    // faer marks a column that needed no reflection with an infinite coefficient.
    scratch::collected((0..steps).map(|k| {
        let panel = panels[k / width].get().expect("every panel is done");
        panel.coefficients[(k % width % block, k % width)].finite()
    }))
}

fn by_columns<T>(values: &mut [T], rows: usize) -> MatMut<'_, T> {
    let columns = values.len() / rows;
    MatMut::from_column_major_slice_mut(values, rows, columns)
}

impl<'a, T: Scalar> Strip<'a, T> {
    /// The panel, of so many, without which it cannot go on.
    fn awaited(&self, panels: usize) -> Option<usize> {
        match self.role {
            Role::Factor { taken, .. } => (taken < self.place.min(panels)).then_some(taken),
            Role::Basis => Some(self.place.min(panels - 1)),
        }
    }

    /// Returns the strip if it has to wait again.
    fn advance(
        mut self,
        panels: &[OnceLock<Panel<'a, T>>],
        width: usize,
        stack: &mut MemStack,
    ) -> Option<Self> {
        while let Some(place) = self.awaited(panels.len()) {
            let Role::Factor { taken, .. } = &mut self.role else {
                for (place, panel) in panels[..=place].iter().enumerate().rev() {
                    let panel = panel.get().expect("panels are done in turn");
                    panel.apply(self.columns.rb_mut().get_mut(place * width.., ..), stack);
                }
                return None;
            };
            let Some(panel) = panels[place].get() else { return Some(self) };
            panel.undo(self.columns.rb_mut().get_mut(place * width.., ..), stack);
            *taken += 1;
        }
        if let (Some(slot), Role::Factor { mut coefficients, .. }) =
            (panels.get(self.place), self.role)
        {
            let mut lower = self.columns.get_mut(self.place * width.., ..);
            qr_in_place(lower.rb_mut(), coefficients.rb_mut(), Par::Seq, stack, Default::default());
            let coefficients = coefficients.into_const();
            let vectors = lower.into_const().get(.., ..coefficients.ncols());
            slot.get_or_init(|| Panel { vectors, coefficients });
        }
        None
    }
}

impl<'a, T: Scalar> Panel<'a, T> {
    /// Each block's first step, its vectors and its coefficients.
    fn blocks(self) -> impl DoubleEndedIterator<Item = (usize, MatRef<'a, T>, MatRef<'a, T>)> {
        let (block, steps) = self.coefficients.shape();
        (0..steps).step_by(block).map(move |first| {
            let own = first..steps.min(first + block);
            (first, self.vectors.get(first.., own.clone()), self.coefficients.get(..own.len(), own))
        })
    }

    fn apply(self, mut rows: MatMut<T>, stack: &mut MemStack) {
        for (first, vectors, factor) in self.blocks().rev() {
            reflect(vectors, factor, Conj::No, rows.rb_mut().get_mut(first.., ..), Par::Seq, stack);
        }
    }

    fn undo(self, mut rows: MatMut<T>, stack: &mut MemStack) {
        for (first, vectors, factor) in self.blocks() {
            reflect_back(
                vectors,
                factor,
                Conj::Yes,
                rows.rb_mut().get_mut(first.., ..),
                Par::Seq,
                stack,
            );
        }
    }
}
