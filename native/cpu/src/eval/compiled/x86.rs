//! Encodes a [`Function`].

use std::mem::offset_of;

use super::instructions::Opcode;

pub const VECTOR_BYTES: usize = 32;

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

/// An operand's row at hand, and the bytes to its next.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cursor {
    pub start: *mut u8,
    pub stride: isize,
}

const RAX: u8 = 0;
const RCX: u8 = 1;
const RSI: u8 = 6;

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

#[derive(Default)]
pub struct Assembler(pub Vec<u8>);

impl Assembler {
    pub fn aim_at(&mut self, operand: usize) {
        // mov rax, [rdi + offset]
        self.with_number(&[0x48, 0x8B, 0x87], (operand * size_of::<Cursor>()) as isize);
    }

    /// Fills a register with so many bytes, repeated.
    pub fn load(&mut self, to: u8, from: Location, bytes: usize) {
        let opcode = match bytes {
            1 => Opcode::new(1, 2, 0x78),  // vpbroadcastb
            2 => Opcode::new(1, 2, 0x79),  // vpbroadcastw
            4 => Opcode::new(1, 2, 0x18),  // vbroadcastss
            8 => Opcode::new(1, 2, 0x19),  // vbroadcastsd
            16 => Opcode::new(1, 2, 0x1A), // vbroadcastf128
            _ => Opcode::new(0, 1, 0x10),  // vmovups
        };
        self.vector(opcode, true, to, 0, from);
    }

    /// Writes the first bytes of a register. What is `streamed` must be aligned to their number.
    pub fn store(&mut self, to: Location, from: u8, bytes: usize, streamed: bool) {
        let opcode = match bytes {
            1 => Opcode::new(1, 3, 0x14).with(0),     // vpextrb
            2 => Opcode::new(1, 3, 0x15).with(0),     // vpextrw
            4 => Opcode::new(1, 1, 0x7E),             // vmovd
            8 => Opcode::new(1, 1, 0xD6),             // vmovq
            _ if streamed => Opcode::new(0, 1, 0x2B), // vmovntps
            _ => Opcode::new(0, 1, 0x11),             // vmovups
        };
        self.vector(opcode, bytes == VECTOR_BYTES, from, 0, to);
    }

    pub fn prefetch(&mut self, at: Location) {
        self.0.extend([0x0F, 0x18]);
        self.operands(1, at);
    }

    pub fn compute(&mut self, opcode: Opcode, to: u8, args: &[u8]) {
        let (opcode, first, second, last) = match *args {
            [a] if opcode.is_reversed => (opcode, a, 0, to),
            [a] => (opcode, to, 0, a),
            [a, b] => (opcode, to, a, b),
            [a, b, c] => (opcode.with(c << 4), to, a, b),
            _ => unreachable!("at most three arguments"),
        };
        self.vector(opcode, true, first, second, Location::Register(last));
    }

    /// Repeats `body`, which does so many columns, while they are left.
    pub fn repeat(&mut self, mut body: Self, columns: usize) {
        let test = |code: &mut Self| {
            code.with_number(&[0x48, 0x8D, 0x86], columns as isize); // lea rax, [rsi + columns]
            code.0.extend([0x48, 0x39, 0xD0]); // cmp rax, rdx
        };
        body.with_number(&[0x48, 0x81, 0xC6], columns as isize); // add rsi, columns
        test(&mut body);
        body.jump_to_start(BELOW_OR_EQUAL);
        test(self);
        self.skip(ABOVE, body);
    }

    /// Runs `rest` if any columns are left.
    pub fn unless_done(&mut self, rest: Self) {
        self.0.extend([0x48, 0x39, 0xD6]); // cmp rsi, rdx
        self.skip(EQUAL, rest);
    }

    /// Repeats all the code so far for each row, and then returns.
    pub fn for_each_row(&mut self, operands: usize) {
        for cursor in (0..operands).map(|operand| operand * size_of::<Cursor>()) {
            let stride = cursor + offset_of!(Cursor, stride);
            self.with_number(&[0x48, 0x8B, 0x87], stride as isize); // mov rax, [rdi + stride]
            self.with_number(&[0x48, 0x01, 0x87], cursor as isize); // add [rdi + cursor], rax
        }
        self.0.extend([0x4C, 0x89, 0xCE]); // mov rsi, r9
        self.0.extend([0x49, 0xFF, 0xC8]); // dec r8
        self.jump_to_start(NOT_EQUAL);
        self.0.extend([0xC5, 0xF8, 0x77, 0xC3]); // vzeroupper, ret
    }

    fn skip(&mut self, condition: [u8; 2], code: Self) {
        self.with_number(&condition, code.0.len() as isize);
        self.0.extend(code.0);
    }

    fn jump_to_start(&mut self, condition: [u8; 2]) {
        let end = self.0.len() + condition.len() + size_of::<i32>();
        self.with_number(&condition, -(end as isize));
    }

    /// An instruction without a second operand has zero there.
    fn vector(&mut self, opcode: Opcode, is_whole: bool, first: u8, second: u8, last: Location) {
        let Opcode { prefix, map, byte, w, immediate, .. } = opcode;
        let base = if let Location::Register(register) = last { register } else { 0 };
        self.0.extend([
            0xC4,
            !(first >> 3 << 7 | base >> 3 << 5) & 0xE0 | map,
            u8::from(w) << 7 | (!second & 15) << 3 | u8::from(is_whole) << 2 | prefix,
            byte,
        ]);
        self.operands(first, last);
        self.0.extend(immediate);
    }

    fn operands(&mut self, first: u8, last: Location) {
        const INDEXED: u8 = 4;
        let fields = |high: u8, middle: u8, low: u8| high << 6 | (middle & 7) << 3 | low & 7;
        match last {
            Location::Register(register) => self.0.push(fields(3, first, register)),
            Location::Row => self.0.push(fields(0, first, RAX)),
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
        self.0.extend(bytes);
        self.0.extend(i32::try_from(number).expect("a short function").to_le_bytes());
    }
}
