//! Threefry-2x32 with 20 rounds (Salmon et al., 2011), as one elementwise kernel.

use super::Builder;
use crate::expr::{Binary, Expr, Form, TermId};
use crate::{DType, DType::U32, Kernel, Op, Result, Spec, Value, ensure};

const ROTATIONS: [i64; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
const PARITY: i64 = 0x1BD1_1BDA;

impl Builder {
    /// Encrypts each pair `counters[0][i], counters[1][i]` with a `key` of two u32.
    pub fn threefry(&mut self, key: Value, counters: Value) -> Result<Value> {
        let (key_spec, shape) = (self.spec(key), self.shape(counters));
        ensure!(
            key_spec.dtype == U32 && key_spec.shape[..] == [2],
            "the key must be u32{{2}}, got {key_spec}"
        );
        let pairs = self.dtype(counters) == U32 && shape.first() == Some(&2);
        ensure!(pairs, "counters must be u32 with a first axis of 2, got {}", self.spec(counters));
        let args = [(key, 0), (key, 1), (counters, 0), (counters, 1)]
            .map(|(x, i)| self.narrow(x, 0, i, 1));
        let half = self.spec(args[2]).clone();
        let kernel = Kernel::Map { expr: rounds(), shape: half.shape.clone() };
        let halves = self.push(Op::Kernel(kernel), &args, [half.clone(), half]);
        self.concatenate(&halves, 0, U32)
    }

    /// Random u32 of any shape: the same as `Nx.Random` draws from that key.
    pub fn random_bits(&mut self, key: Value, shape: &[usize]) -> Result<Value> {
        let size = Spec::new(U32, shape)?.size();
        ensure!(size <= 1 << 32, "one key gives at most 2^32 words, got a shape of {size}");
        let counters = self.iota(DType::U32, &[size], None)?;
        let zero = self.integer(0, U32)?;
        let padding = super::Padding { high: (size % 2) as isize, ..Default::default() };
        let counters = self.pad(counters, zero, &[padding], U32)?;
        let counters = self.reshape(counters, &[2, size.div_ceil(2)])?;
        let bits = self.threefry(key, counters)?;
        let bits = self.reshape(bits, &[size + size % 2])?;
        let bits = self.narrow(bits, 0, 0, size);
        self.reshape(bits, shape)
    }
}

fn rounds() -> Expr {
    fn apply(expr: &mut Expr, op: Binary, a: TermId, b: TermId) -> TermId {
        expr.push(Form::Binary(op, a, b), U32)
    }
    fn with(expr: &mut Expr, op: Binary, a: TermId, literal: i64) -> TermId {
        let b = expr.push(Form::Literal(literal), U32);
        apply(expr, op, a, b)
    }

    let mut expr = Expr::default();
    let e = &mut expr;
    let [k0, k1, mut x0, mut x1] = [0, 1, 2, 3].map(|i| e.push(Form::Input(i), U32));
    let mixed = apply(e, Binary::BitwiseXor, k0, k1);
    let keys = [k0, k1, with(e, Binary::BitwiseXor, mixed, PARITY)];
    for injection in 0..=5 {
        x0 = apply(e, Binary::Add, x0, keys[injection % 3]);
        let key = with(e, Binary::Add, keys[(injection + 1) % 3], injection as i64);
        x1 = apply(e, Binary::Add, x1, key);
        for round in (4 * injection..4 * injection + 4).filter(|&round| round < 20) {
            x0 = apply(e, Binary::Add, x0, x1);
            let high = with(e, Binary::LeftShift, x1, ROTATIONS[round % 8]);
            let low = with(e, Binary::RightShift, x1, 32 - ROTATIONS[round % 8]);
            let rotated = apply(e, Binary::BitwiseOr, high, low);
            x1 = apply(e, Binary::BitwiseXor, rotated, x0);
        }
    }
    expr.outputs.extend([x0, x1]);
    expr
}
