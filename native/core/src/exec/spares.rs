//! Small arrays that a run is done with, kept to be outputs again. In a loop of tiny kernels,
//! allocating them anew would take longer than the kernels do.

use rustc_hash::FxHashMap;

use crate::{Array, DeviceId, Graph};

const MAX_BYTES: usize = 4096;

/// For each value that is small, a number that it shares with the values of its spec.
pub(super) fn classes(graph: &Graph) -> Vec<Option<usize>> {
    let mut numbers = FxHashMap::default();
    let classes = graph.specs.iter().map(|spec| {
        let next = numbers.len();
        (spec.bytes() <= MAX_BYTES).then(|| *numbers.entry(spec).or_insert(next))
    });
    classes.collect()
}

/// A few arrays of each class.
#[derive(Default)]
pub(super) struct Spares(Vec<Vec<Array>>);

impl Spares {
    const PER_CLASS: usize = 8;

    pub fn keep(&mut self, class: usize, mut array: Array) {
        if array.buffer().bytes() == array.bytes() && array.is_writable() {
            if self.0.len() <= class {
                self.0.resize_with(class + 1, Vec::new);
            }
            if self.0[class].len() < Self::PER_CLASS {
                self.0[class].push(array);
            }
        }
    }

    /// A row-major array with arbitrary contents, which nothing else refers to.
    pub fn take(&mut self, class: usize, device: DeviceId) -> Option<Array> {
        self.0.get_mut(class)?.pop().filter(|array| array.device() == device)
    }
}
