//! Householder's method by strips of columns, which threads share. Each strip takes the same steps
//! on any number of threads.

use std::sync::OnceLock;

use faer::MatMut;
use faer::dyn_stack::MemStack;
use faer::linalg::householder::apply_block_householder_on_the_left_in_place_scratch as reflect_scratch;
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::reborrow::{IntoConst, ReborrowMut};

use crate::entries::by_columns;
use crate::householder::{self, Original, Panel};
use crate::{Failure, agenda, scalar::Scalar, scratch};

/// Smaller matrices are one strip.
const NARROWEST: usize = 32;

struct Strip<'a, T> {
    place: usize,
    columns: MatMut<'a, T>,
    role: Role<'a, T>,
}

enum Role<'a, T> {
    /// Takes the earlier panels as they are done, and then becomes one, unless it has no signs.
    Factor { taken: usize, coefficients: &'a mut [T], signs: &'a mut [T] },
    /// Starts as part of the identity, which later panels would leave as it is.
    Basis,
}

/// Leaves R in the upper triangle of `packed`, and turns `basis` from the identity into Q, but for
/// the `signs` of their first rows and columns. Both are by columns of `m`.
pub fn factor<T: Scalar>(
    [packed, basis]: [&mut [T]; 2],
    m: usize,
    signs: &mut [T],
    original: Original,
    threads: usize,
) -> Result<(), Failure> {
    if m <= householder::FEW_ROWS {
        householder::factor_small([packed, basis], m, signs, original);
        return Ok(());
    }
    let steps = signs.len();
    let width = recommended_block_size::<T>(m, packed.len() / m).max(NARROWEST);
    let mut coefficients = scratch::zeros::<T>(width.min(steps) * steps)?;
    let panels = scratch::collected((0..steps.div_ceil(width)).map(|_| OnceLock::new()))?;
    let mut own = coefficients.chunks_mut(width * width).zip(signs.chunks_mut(width));
    let strips = |matrix| {
        <[T]>::chunks_mut(matrix, m * width).map(|columns| by_columns(columns, m)).enumerate()
    };
    let factors = strips(packed).map(|(place, columns)| {
        let (coefficients, signs) = own.next().unwrap_or_default();
        Strip { place, columns, role: Role::Factor { taken: 0, coefficients, signs } }
    });
    let request = reflect_scratch::<T>(m, width.min(steps), width);
    agenda::work_through(
        factors.chain(strips(basis).map(|(place, columns)| Strip {
            place,
            columns,
            role: Role::Basis,
        })),
        threads,
        |strip| strip.awaited(panels.len()).is_none_or(|place| panels[place].get().is_some()),
        |strip| {
            Ok(strip.advance(
                &panels,
                width,
                original,
                MemStack::new(&mut scratch::for_faer(request)?),
            ))
        },
    )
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
        original: Original,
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
        if let (Some(slot), Role::Factor { coefficients, signs, .. }) =
            (panels.get(self.place), self.role)
        {
            let (first, count) = (self.place * width, signs.len());
            let (mut own, beyond) = self.columns.split_at_col_mut(count);
            let mut coefficients = by_columns(&mut coefficients[..count * count], count);
            householder::factor(own.rb_mut(), first, coefficients.rb_mut(), signs, original, stack);
            let panel = Panel {
                vectors: own.into_const().get(first.., ..),
                coefficients: coefficients.into_const(),
            };
            slot.get_or_init(|| panel).undo(beyond.get_mut(first.., ..), stack);
        }
        None
    }
}
