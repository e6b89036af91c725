//! Machine code in memory that can be run and not written. Plans with the same source share it.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use memmap2::{Mmap, MmapMut};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::formulas::{Formulas, Node};
use super::registers::{Body, MOST_VECTORS, Turn};
use super::source::{Source, Usage};
use super::x86::{Assembler, Cursor, Function};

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
        let formulas = Formulas::of(source)?;
        let (body, lanes) = (
            Body::new(&formulas.nodes, source),
            MOST_LANES.min(source.set.vector_bytes() / formulas.widest()),
        );
        let turn = |vectors| Turn { vectors, lanes, streams: false };
        let written = |turn| Some((turn, body.write(turn)?));
        let (widest, widest_body) = [MOST_VECTORS, 2, 1].map(turn).into_iter().find_map(written)?;
        let streamed: Vec<_> =
            (0..source.operands.len()).filter(|&i| source.operands[i] == Usage::Streamed).collect();

        // Each loop leaves what is too few for it to the next, and the streaming one comes first.
        let [mut streaming, mut plain, mut rest, mut last] = [source.set; 4].map(Assembler::new);
        if !streamed.is_empty() {
            streaming.repeat(body.write(Turn { streams: true, ..widest })?, widest.vectors * lanes);
        }
        plain.repeat(widest_body, widest.vectors * lanes);
        rest.repeat(body.write(turn(1))?, lanes);
        // A last vector that reaches back over earlier columns is quicker than single elements.
        last.reach_back(lanes);
        last.repeat(body.write(turn(1))?, lanes);
        last.repeat(body.write(Turn { lanes: 1, ..turn(1) })?, 1);
        rest.unless_done(last);
        plain.unless_done(rest);
        plain.for_each_row(source.operands.len());
        let (plain_entry, bytes) = (streaming.bytes.len(), [streaming.bytes, plain.bytes].concat());
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);

        let mut operands = vec![Operand::default(); source.operands.len()];
        for node in &formulas.nodes {
            if let Node::Load { operand, width } | Node::Store { operand, width, .. } = *node {
                operands[operand] = Operand {
                    width: width as u8,
                    is_written: matches!(node, Node::Store { .. }),
                    is_far: source.operands[operand] == Usage::Far,
                };
            }
        }
        Some(Self {
            memory: memory.make_exec().ok()?,
            plain_entry,
            constants: body.constants,
            operands,
            streamed,
        })
    }

    /// Moves the cursors past the rows. With `streams`, it streams the first row.
    ///
    /// # Safety
    /// The processor has the source's instructions, and there is at least one row. There is a cursor for each
    /// operand, whose rows have the columns up to `end`, or one element if it is [`Usage::Single`]. Those that are
    /// written overlap no other. With `streams`, any first column starts a cache line in each streamed operand.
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
