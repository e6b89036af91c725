//! Encodes a [`Function`].

use std::mem::offset_of;

use super::instructions::{Instruction, Opcode, Set, TERNARY_LOGIC};

/// Does the columns from `first` to `end` of at least one row. `column` is where the first row starts.
/// The System V convention passes these in rdi, rsi, rdx, rcx, r8 and r9.
pub type Function = unsafe extern "C" fn(
    cursors: *mut Cursor,
    column: usize,
    end: usize,
    constants: *const u64,
    rows: usize,
    first: usize,
);

/// An operand's row at hand, and the bytes to its next and to what is fetched meanwhile.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cursor {
    pub start: *mut u8,
    pub stride: isize,
    pub lead: isize,
}

const RAX: u8 = 0;
const RCX: u8 = 1;
const RSI: u8 = 6;
/// Where AVX-512 leaves a comparison.
const K1: u8 = 1;

/// Jumps on a condition.
const EQUAL: [u8; 2] = [0x0F, 0x84];
const NOT_EQUAL: [u8; 2] = [0x0F, 0x85];
const BELOW_OR_EQUAL: [u8; 2] = [0x0F, 0x86];
const ABOVE: [u8; 2] = [0x0F, 0x87];

/// What an instruction's last operand is. Offsets count bytes.
#[derive(Clone, Copy)]
pub enum Location {
    Register(u8),
    /// The start of the row that was last aimed at.
    Row,
    /// From the column at hand of that row, whose elements have this width.
    Column {
        width: usize,
        offset: usize,
    },
    Constant(usize),
}

pub struct Assembler {
    set: Set,
    vector_bytes: usize,
    pub bytes: Vec<u8>,
}

impl Assembler {
    pub fn new(set: Set) -> Self {
        Self { set, vector_bytes: set.vector_bytes(), bytes: Vec::new() }
    }

    /// For single numbers, which some processors divide twice as fast in vectors of 32 bytes.
    pub fn with_short_vectors(self) -> Self {
        Self { vector_bytes: Set::Avx2.vector_bytes(), ..self }
    }

    pub fn vector_bytes(&self) -> usize {
        self.vector_bytes
    }

    pub fn aim_at(&mut self, operand: usize) {
        // mov rax, [rdi + offset]
        self.with_number(&[0x48, 0x8B, 0x87], (operand * size_of::<Cursor>()) as isize);
    }

    pub fn aim_at_static<T>(&mut self, data: &'static T, offset: usize) {
        let address = std::ptr::from_ref(data).expose_provenance() + offset;
        self.bytes.extend([0x48, 0xB8]); // mov rax, address
        self.bytes.extend((address as u64).to_le_bytes());
    }

    /// Moves the aim by the columns that were left before [`Assembler::reach_back`].
    pub fn aim_past_new_columns(&mut self, width: usize) {
        // lea rax, [rax + r10 * width]
        self.bytes.extend([0x4A, 0x8D, 0x04, (width.ilog2() as u8) << 6 | 0x10]);
    }

    pub fn aim_ahead_of(&mut self, operand: usize) {
        self.aim_at(operand);
        let lead = operand * size_of::<Cursor>() + offset_of!(Cursor, lead);
        self.with_number(&[0x48, 0x03, 0x87], lead as isize); // add rax, [rdi + lead]
    }

    /// Fills a register with so many bytes, repeated.
    pub fn load(&mut self, to: u8, from: Location, bytes: usize) {
        let opcode = match bytes {
            _ if bytes == self.vector_bytes => Opcode::new(0, 1, 0x10), // vmovups
            1 => Opcode::new(1, 2, 0x78),                               // vpbroadcastb
            2 => Opcode::new(1, 2, 0x79),                               // vpbroadcastw
            4 => Opcode::new(1, 2, 0x18),                               // vbroadcastss
            8 => Opcode::new(1, 2, 0x19), // vbroadcastsd, or vbroadcastf32x2
            16 => Opcode::new(1, 2, 0x1A), // vbroadcastf128, or vbroadcastf32x4
            _ => Opcode::new(1, 2, 0x1B), // vbroadcastf32x8
        };
        self.whole(opcode, to, 0, from);
    }

    /// Writes the first bytes of a register. What is `streamed` must be aligned to their number.
    pub fn store(&mut self, to: Location, from: u8, bytes: usize, streamed: bool) {
        let opcode = match bytes {
            1 => Opcode::new(1, 3, 0x14).with(0),      // vpextrb
            2 => Opcode::new(1, 3, 0x15).with(0),      // vpextrw
            4 => Opcode::new(1, 1, 0x7E),              // vmovd
            8 => Opcode::new(1, 1, 0xD6).with_w(true), // vmovq
            _ if streamed => Opcode::new(0, 1, 0x2B),  // vmovntps
            _ => Opcode::new(0, 1, 0x11),              // vmovups
        };
        self.vector(opcode, bytes, from, 0, to);
    }

    pub fn copy(&mut self, to: u8, from: u8) {
        self.apply(Opcode::new(0, 1, 0x28), to, &[from]); // vmovaps
    }

    pub fn prefetch(&mut self, at: Location) {
        self.bytes.extend([0x0F, 0x18]);
        self.operands(1, at);
    }

    pub fn compute(&mut self, instruction: Instruction, width: usize, to: u8, args: &[u8]) {
        use Instruction::*;
        let (opcode, order) =
            (instruction.opcode(width).expect("a formula's"), width.ilog2() as u8);
        match (self.set, instruction) {
            (Set::Avx2, Narrow) => {
                // Each half of the vector is packed by itself, and vpermq brings those together.
                self.apply(opcode, to, &[args[0]; 2]);
                self.apply(Opcode::new(1, 3, 0x00).with_w(true).with(0x08), to, &[to]);
            }
            (Set::Avx512, Narrow) => {
                let byte = [0x30, 0x33, 0x35][usize::from(order) - 1]; // vpmovwb, vpmovdw, vpmovqd
                self.apply(Opcode::new(2, 2, byte).reversed(), to, args);
            }
            (Set::Avx512, CompareFloats(_) | Equal | GreaterSigned) => {
                self.apply(opcode, K1, args);
                let byte = if width < 4 { 0x28 } else { 0x38 }; // vpmovm2b to vpmovm2q
                self.apply(Opcode::new(2, 2, byte).with_w(order % 2 == 1), to, &[K1]);
            }
            (Set::Avx512, Blend) => {
                self.logic(to, args, |[unset, set, mask]| set & mask | unset & !mask)
            }
            (_, OrMasked) => self.logic(to, args, |[bits, others, mask]| bits | others & mask),
            (_, MultiplyAdd) => match self.overwritten(to, args) {
                2 => self.apply(opcode, to, &args[..2]),
                // vfmadd213
                i => self.apply(Opcode { byte: 0xA8, ..opcode }, to, &[args[1 - i], args[2]]),
            },
            _ => self.apply(opcode, to, args),
        }
    }

    /// Any function of three operands' bits. The instruction takes the table of its truths.
    fn logic(&mut self, to: u8, args: &[u8], function: fn([u8; 3]) -> u8) {
        let (overwritten, mut truths) = (self.overwritten(to, args), [0xF0, 0xCC, 0xAA]);
        truths.rotate_right(overwritten);
        let others = [1, 2].map(|i| args[(overwritten + i) % 3]);
        self.apply(TERNARY_LOGIC.with(function(truths)), to, &others);
    }

    /// For an instruction that writes over one of its operands: which of them is in `to`.
    fn overwritten(&mut self, to: u8, args: &[u8]) -> usize {
        args.iter().position(|&arg| arg == to).unwrap_or_else(|| {
            self.copy(to, args[0]);
            0
        })
    }

    fn apply(&mut self, opcode: Opcode, to: u8, args: &[u8]) {
        let (opcode, first, second, last) = match *args {
            [a] if opcode.is_reversed => (opcode, a, 0, to),
            [a] => (opcode, to, 0, a),
            [a, b] => (opcode, to, a, b),
            [a, b, c] => (opcode.with(c << 4), to, a, b),
            _ => unreachable!("at most three arguments"),
        };
        self.whole(opcode, first, second, Location::Register(last));
    }

    /// Repeats `body`, which does so many columns, while they are left.
    pub fn repeat(&mut self, mut body: Self, columns: usize) {
        let test = |code: &mut Self| {
            code.with_number(&[0x48, 0x8D, 0x86], columns as isize); // lea rax, [rsi + columns]
            code.bytes.extend([0x48, 0x39, 0xD0]); // cmp rax, rdx
        };
        body.with_number(&[0x48, 0x81, 0xC6], columns as isize); // add rsi, columns
        test(&mut body);
        body.jump_to_start(BELOW_OR_EQUAL);
        test(self);
        self.skip(ABOVE, body);
    }

    /// Runs `rest` if any columns are left.
    pub fn unless_done(&mut self, rest: Self) {
        self.bytes.extend([0x48, 0x39, 0xD6]); // cmp rsi, rdx
        self.skip(EQUAL, rest);
    }

    /// Goes back to so many columns before the end, if the row has them.
    pub fn reach_back(&mut self, columns: usize) {
        self.bytes.extend([0x49, 0x89, 0xD2, 0x49, 0x29, 0xF2]); // mov r10, rdx; sub r10, rsi
        self.with_number(&[0x48, 0x89, 0xD0, 0x48, 0x2D], columns as isize); // mov rax, rdx; sub rax, columns
        self.bytes.extend([0x48, 0x0F, 0x43, 0xF0]); // cmovae rsi, rax
    }

    /// Repeats all the code so far for each row, and then returns.
    pub fn for_each_row(&mut self, operands: usize) {
        for cursor in (0..operands).map(|operand| operand * size_of::<Cursor>()) {
            let stride = cursor + offset_of!(Cursor, stride);
            self.with_number(&[0x48, 0x8B, 0x87], stride as isize); // mov rax, [rdi + stride]
            self.with_number(&[0x48, 0x01, 0x87], cursor as isize); // add [rdi + cursor], rax
        }
        self.bytes.extend([0x4C, 0x89, 0xCE]); // mov rsi, r9
        self.bytes.extend([0x49, 0xFF, 0xC8]); // dec r8
        self.jump_to_start(NOT_EQUAL);
        self.bytes.extend([0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper, ret
    }

    fn skip(&mut self, condition: [u8; 2], code: Self) {
        self.with_number(&condition, code.bytes.len() as isize);
        self.bytes.extend(code.bytes);
    }

    fn jump_to_start(&mut self, condition: [u8; 2]) {
        let end = self.bytes.len() + condition.len() + size_of::<i32>();
        self.with_number(&condition, -(end as isize));
    }

    fn whole(&mut self, opcode: Opcode, first: u8, second: u8, last: Location) {
        self.vector(opcode, self.vector_bytes, first, second, last);
    }

    /// An instruction on the shortest vectors that hold `bytes`. One without a second operand has zero there.
    fn vector(&mut self, opcode: Opcode, bytes: usize, first: u8, second: u8, last: Location) {
        let Opcode { prefix, map, byte, w, immediate, .. } = opcode;
        let base = if let Location::Register(register) = last { register } else { 0 };
        // The high bits of registers' numbers are stored inverted.
        let high = |register: u8, bit: u8, place: u8| (!register >> bit & 1) << place;
        let leading = high(first, 3, 7) | high(base, 4, 6) | high(base, 3, 5) | map;
        let (middle, length) =
            (u8::from(w) << 7 | (!second & 15) << 3 | prefix, (bytes / 32) as u8);
        match self.set {
            Set::Avx2 => self.bytes.extend([0xC4, leading, middle | length << 2]),
            Set::Avx512 => self.bytes.extend([
                0x62,
                leading | high(first, 4, 4),
                middle | 4,
                length << 5 | high(second, 4, 3),
            ]),
        }
        self.bytes.push(byte);
        self.operands(first, last);
        self.bytes.extend(immediate);
    }

    fn operands(&mut self, first: u8, last: Location) {
        const INDEXED: u8 = 4;
        let fields = |high: u8, middle: u8, low: u8| high << 6 | (middle & 7) << 3 | low & 7;
        match last {
            Location::Register(register) => self.bytes.push(fields(3, first, register)),
            Location::Row => self.bytes.push(fields(0, first, RAX)),
            Location::Column { width, offset } => {
                let bytes = [fields(2, first, INDEXED), fields(width.ilog2() as u8, RSI, RAX)];
                self.with_number(&bytes, offset as isize);
            }
            Location::Constant(i) => {
                self.with_number(&[fields(2, first, RCX)], (i * size_of::<u64>()) as isize);
            }
        }
    }

    fn with_number(&mut self, bytes: &[u8], number: isize) {
        self.bytes.extend(bytes);
        self.bytes.extend(i32::try_from(number).expect("a short function").to_le_bytes());
    }
}
