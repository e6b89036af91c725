//! Machine code in memory that can be run and not written. Plans with the same source share it.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use memmap2::{Mmap, MmapMut};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::formulas::{Formulas, Node};
use super::registers::Body;
use super::rows::Rows;
use super::source::{Source, Usage};
use super::sums::Sum;
use super::x86::{Cursor, Function};

/// So many are kept for later plans. Most take one page.
const MOST_KEPT: usize = 1024;
/// The most columns in a vector. With more, rows of bytes would often be too short for one.
pub const MOST_LANES: usize = 32;

pub struct Code {
    memory: Mmap,
    /// Where the function starts that does not stream. The one that does starts at zero.
    plain_entry: usize,
    constants: Vec<u64>,
    pub operands: Vec<Operand>,
    /// Which of those are written past the caches.
    pub streamed: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub width: u8,
    pub is_written: bool,
    pub is_far: bool,
}

/// `None` if the source needs too many registers, or the system refuses the memory.
pub fn of(source: Source) -> Option<Arc<Code>> {
    static KEPT: LazyLock<Mutex<FxHashMap<Source, Option<Arc<Code>>>>> =
        LazyLock::new(Mutex::default);
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(code) = kept().get(&source) {
        return code.clone();
    }
    let code = Code::new(&source).map(Arc::new);
    // A hash picks what makes room, which is unmapped once the lock is free.
    let _evicted = {
        let mut kept = kept();
        let victim =
            (kept.len() >= MOST_KEPT).then(|| FxBuildHasher.hash_one(&source) as usize % MOST_KEPT);
        let victim = victim.and_then(|place| kept.keys().nth(place).cloned());
        kept.insert(source, code.clone());
        victim.map(|source| kept.remove(&source))
    };
    code
}

impl Code {
    fn new(source: &Source) -> Option<Self> {
        let Source { set, operands: usages, .. } = source;
        let (along, closing) =
            (Formulas::of(*set, &source.lines)?, Formulas::of(*set, &source.closing)?);
        let lanes = MOST_LANES.min(set.vector_bytes() / along.widest());
        let mut operands = vec![Operand::default(); usages.len()];
        let (mut constants, mut sums) = (Vec::new(), Vec::new());
        for node in along.nodes.iter().chain(&closing.nodes) {
            match *node {
                Node::Load { operand, width } | Node::Store { operand, width, .. } => {
                    operands[operand] = Operand {
                        width: width as u8,
                        is_written: node.is_effect(),
                        is_far: usages[operand] == Usage::Far,
                    }
                }
                Node::Constant(bits) if !constants.contains(&bits) => constants.push(bits),
                // Other vectors would add in another order.
                Node::Accumulate { width, .. } if lanes * width != set.vector_bytes() => {
                    return None;
                }
                Node::Accumulate { sum, width, .. } => sums.push(Sum::new(sum, width)),
                _ => {}
            }
        }
        let [along, closing] =
            [&along, &closing].map(|formulas| Body::new(&formulas.nodes, usages, &constants));
        let rows = Rows { source, along, closing, sums, lanes };
        let streamed: Vec<_> =
            (0..usages.len()).filter(|&i| usages[i] == Usage::Streamed).collect();
        let plain = rows.function(false)?;
        let streaming = if streamed.is_empty() { Vec::new() } else { rows.function(true)? };
        let (plain_entry, bytes) = (streaming.len(), [streaming, plain].concat());
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        Some(Self { memory: memory.make_exec().ok()?, plain_entry, constants, operands, streamed })
    }

    /// Moves the cursors past the rows.
    ///
    /// # Safety
    /// The processor has the source's instructions, and there is at least one row. There is a cursor for each
    /// operand, whose rows have the columns up to `end`, or one element if it is [`Usage::Single`]. Those that are
    /// written overlap no other. With `streams`, it has streamed operands, in each of which the first column of
    /// each row starts a cache line.
    /// Rows that are summed start at column zero, and fill a vector.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        cursors: &mut [Cursor],
        rows: usize,
        Range { start, end }: Range<usize>,
        streams: bool,
    ) {
        // SAFETY: a function of that type starts at either entry, and touches only those elements.
        unsafe {
            let entry = self.memory.as_ptr().add(if streams { 0 } else { self.plain_entry });
            let function = std::mem::transmute::<*const u8, Function>(entry);
            function(cursors.as_mut_ptr(), start, end, self.constants.as_ptr(), rows, start);
        }
    }
}
