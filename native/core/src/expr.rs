//! Elementwise expressions. An eager op is a short one; fusion makes long ones.

use smallvec::SmallVec;

use crate::{DType, Error, ErrorKind, Kind};

macro_rules! named_ops {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $label:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $label,)+ }
            }
        }
    };
}

named_ops! {
    /// Maps a lane to itself, except as [`Unary::result`] says.
    Unary {
        Negate "negate", Abs "abs", Sign "sign",
        Floor "floor", Ceil "ceil", Round "round",
        BitwiseNot "bitwise_not", PopulationCount "population_count",
        CountLeadingZeros "count_leading_zeros", CheckDivisor "check_divisor",
        Conjugate "conjugate", Imag "imag", IsNan "is_nan", IsInfinity "is_infinity",
        Sqrt "sqrt", Rsqrt "rsqrt", Cbrt "cbrt",
        Exp "exp", Expm1 "expm1", Sigmoid "sigmoid",
        Log "log", Log1p "log1p", Log2 "log2", Log10 "log10",
        Sin "sin", Cos "cos", Tan "tan", Asin "asin", Acos "acos", Atan "atan",
        Sinh "sinh", Cosh "cosh", Tanh "tanh", Asinh "asinh", Acosh "acosh", Atanh "atanh",
        Erf "erf", Erfc "erfc", ErfInv "erf_inv",
    }
}

named_ops! {
    /// Maps two values of one lane to that lane.
    Binary {
        Add "add", Subtract "subtract", Multiply "multiply", Divide "divide",
        Quotient "quotient", Remainder "remainder", Pow "pow", Atan2 "atan2",
        Min "min", Max "max",
        BitwiseAnd "bitwise_and", BitwiseOr "bitwise_or", BitwiseXor "bitwise_xor",
        LeftShift "left_shift", RightShift "right_shift",
    }
}

named_ops! {
    /// Maps two values of one lane to a u8 that is 0 or 1.
    Compare {
        Equal "equal", NotEqual "not_equal", Less "less", LessEqual "less_equal",
        Greater "greater", GreaterEqual "greater_equal",
    }
}

named_ops! {
    /// The ways to fold many values into one.
    Fold { Sum "sum", Product "product", Min "min", Max "max", }
}

impl Unary {
    /// Whether devices implement the op on lanes of this kind.
    pub fn accepts(self, kind: Kind) -> bool {
        use Unary::*;
        match self {
            Negate | Abs => true,
            Sign => kind != Kind::Complex,
            BitwiseNot | PopulationCount | CountLeadingZeros | CheckDivisor => {
                matches!(kind, Kind::Signed | Kind::Unsigned)
            }
            Conjugate | Imag => kind == Kind::Complex,
            Floor | Ceil | Round | Erf | Erfc | ErfInv => kind == Kind::Float,
            _ => matches!(kind, Kind::Float | Kind::Complex),
        }
    }

    /// The type of the result for an argument of type `lane`.
    pub fn result(self, lane: DType) -> DType {
        match self {
            Self::IsNan | Self::IsInfinity => DType::U8,
            Self::Abs | Self::Imag => lane.component(),
            _ => lane,
        }
    }

    /// What [`Unary::CheckDivisor`] raises for a zero.
    pub fn zero_divisor() -> Error {
        Error::new(ErrorKind::Arithmetic, "integer division by zero").in_op("divide")
    }
}

impl Binary {
    /// Whether devices implement the op on lanes of this kind.
    pub fn accepts(self, kind: Kind) -> bool {
        use Binary::*;
        let integer = matches!(kind, Kind::Signed | Kind::Unsigned);
        match self {
            Add | Subtract | Multiply | Pow => true,
            Divide | Atan2 => !integer,
            Remainder | Min | Max => kind != Kind::Complex,
            Quotient | BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift | RightShift => integer,
        }
    }

    /// The error for an integer right operand that is zero (division) or negative (the rest).
    pub fn fault(self, operand: i64) -> Error {
        let (kind, message) = match self {
            Self::Pow => (ErrorKind::Arithmetic, format!("negative integer exponent {operand}")),
            Self::LeftShift | Self::RightShift => {
                (ErrorKind::Argument, format!("cannot shift by {operand}"))
            }
            _ => (ErrorKind::Arithmetic, "integer division by zero".into()),
        };
        Error::new(kind, message).in_op(self.name())
    }
}

impl Fold {
    pub fn step(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Product => Binary::Multiply,
            Self::Min => Binary::Min,
            Self::Max => Binary::Max,
        }
    }
}

/// The index of an earlier term.
pub type TermId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// The kernel's argument at this position, broadcast to its shape.
    Input(usize),
    /// A number that is part of an op's definition. Users' numbers are inputs.
    Literal(i64),
    /// From any type. Integers wrap, floats saturate, complex numbers lose their imaginary part.
    Cast(TermId),
    Unary(Unary, TermId),
    Binary(Binary, TermId, TermId),
    Compare(Compare, TermId, TermId),
    /// The second term where the first, of lane s32, is not zero; else the third.
    Select(TermId, TermId, TermId),
    /// The fold along the kernel's last axis, broadcast back along it.
    Row(Fold, TermId),
}

/// A value of type `dtype`, held in `dtype.lane()`.
///
/// Only inputs and casts narrow: any other term whose type is narrower than its lane is known
/// to fit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub form: Form,
    pub dtype: DType,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expr {
    pub terms: Vec<Term>,
    pub outputs: SmallVec<[TermId; 2]>,
}

impl Form {
    pub fn operands(mut self) -> SmallVec<[TermId; 3]> {
        self.operands_mut().into_iter().map(|id| *id).collect()
    }

    pub fn operands_mut(&mut self) -> SmallVec<[&mut TermId; 3]> {
        use smallvec::smallvec;
        match self {
            Self::Input(_) | Self::Literal(_) => smallvec![],
            Self::Cast(a) | Self::Unary(_, a) | Self::Row(_, a) => smallvec![a],
            Self::Binary(_, a, b) | Self::Compare(_, a, b) => smallvec![a, b],
            Self::Select(a, b, c) => smallvec![a, b, c],
        }
    }
}

impl Term {
    pub fn can_fail(self) -> bool {
        use Binary::*;
        match self.form {
            Form::Unary(op, _) => op == Unary::CheckDivisor,
            Form::Binary(Quotient | Remainder, ..) => self.dtype.is_integer(),
            Form::Binary(Pow | LeftShift | RightShift, ..) => self.dtype.kind() == Kind::Signed,
            _ => false,
        }
    }
}

impl Expr {
    pub fn push(&mut self, form: Form, dtype: DType) -> TermId {
        self.terms.push(Term { form, dtype });
        self.terms.len() - 1
    }

    #[inline]
    pub fn dtype(&self, term: TermId) -> DType {
        self.terms[term].dtype
    }

    pub(crate) fn with_input_first(&self, input: usize) -> Self {
        let mut expr = self.clone();
        for term in &mut expr.terms {
            if let Form::Input(i) = &mut term.form {
                *i = if *i == input { 0 } else { *i + usize::from(*i < input) };
            }
        }
        expr
    }

    pub fn is_product(&self) -> bool {
        use Form::*;
        let [first, second, product] = &self.terms[..] else { return false };
        let is_both = matches!(
            product.form,
            Binary(self::Binary::Multiply, 0, 1) | Binary(self::Binary::Multiply, 1, 0)
        );
        [first.form, second.form] == [Input(0), Input(1)] && is_both && self.outputs[..] == [2]
    }

    pub fn has_rows(&self) -> bool {
        self.terms.iter().any(|term| matches!(term.form, Form::Row(..)))
    }

    /// The one input, unchanged.
    pub fn identity(dtype: DType) -> Self {
        let mut expr = Self::default();
        let input = expr.push(Form::Input(0), dtype);
        expr.outputs.push(input);
        expr
    }

    /// The product of two inputs in `lane`; summing it is a matrix product.
    pub fn product(left: DType, right: DType, lane: DType) -> Self {
        let mut expr = Self::default();
        let [a, b] = [(0, left), (1, right)].map(|(position, dtype)| {
            let input = expr.push(Form::Input(position), dtype);
            expr.widen(input, lane)
        });
        let product = expr.push(Form::Binary(Binary::Multiply, a, b), lane);
        expr.outputs.push(product);
        expr
    }

    /// The term as exactly `dtype`.
    pub fn cast(&mut self, term: TermId, dtype: DType) -> TermId {
        if self.dtype(term) == dtype { term } else { self.push(Form::Cast(term), dtype) }
    }

    /// The term in the lane of `dtype`, without narrowing it to `dtype`.
    pub fn widen(&mut self, term: TermId, dtype: DType) -> TermId {
        if self.dtype(term).lane() == dtype.lane() { term } else { self.cast(term, dtype.lane()) }
    }
}
