//! Prints an expression as the macros that `expression.cuh` expects.

use std::fmt::{self, Display, Formatter};

use smallvec::SmallVec;
use tenrec_core::DType;
use tenrec_core::expr::{Binary, Expr, Form, Term, TermId};

/// How a group of an operand's elements lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Scalar,
    Repeated,
    Packed,
    Strided,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Expression {
    pub expr: Expr,
    /// The inputs, then any outputs.
    pub operands: SmallVec<[(DType, Access); 4]>,
    pub inputs: usize,
    /// How many neighbouring elements a thread takes together.
    pub group: usize,
}

impl Expression {
    /// For each term, how many passes over a row must end before it is known.
    fn depths(&self) -> Vec<usize> {
        let mut depths = Vec::with_capacity(self.expr.terms.len());
        for term in &self.expr.terms {
            let deepest = term.form.operands().iter().map(|&id| depths[id]).max().unwrap_or(0);
            depths.push(deepest + usize::from(matches!(term.form, Form::Row(..))));
        }
        depths
    }

    fn list_operands(
        &self,
        f: &mut Formatter<'_>,
        name: &str,
        numbers: std::ops::Range<usize>,
    ) -> fmt::Result {
        write!(f, "#define {name}(X)")?;
        for number in numbers {
            let (dtype, access) = self.operands[number];
            write!(f, " X({number}, {dtype:?}, {})", format!("{access:?}").to_uppercase())?;
        }
        writeln!(f)
    }
}

impl Display for Expression {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (Expr { terms, outputs }, depths) = (&self.expr, self.depths());
        writeln!(f, "#define GROUP {}\n#define OPERANDS {}", self.group, self.operands.len())?;
        writeln!(f, "#define RESULT {:?}", terms[outputs[0]].dtype)?;
        writeln!(f, "#define PASSES {}", depths.iter().max().unwrap_or(&0))?;
        self.list_operands(f, "INPUTS", 0..self.inputs)?;
        self.list_operands(f, "OUTPUTS", self.inputs..self.operands.len())?;
        write!(f, "#define ROWS(X)")?;
        for (id, term) in terms.iter().enumerate() {
            if let Form::Row(fold, a) = term.form {
                write!(f, " X({id}, {fold:?}<{:?}>, {})", term.dtype.lane(), depths[a])?;
            }
        }
        writeln!(f, "\n#define TERMS \\")?;
        for (id, &term) in terms.iter().enumerate() {
            write_term(f, id, term)?;
        }
        for (number, output) in (self.inputs..self.operands.len()).zip(outputs) {
            writeln!(f, "  out.v{number}.set(i, t{output}); \\")?;
        }
        writeln!(f, "  return t{};", outputs[0])
    }
}

fn write_term(f: &mut Formatter<'_>, id: TermId, term: Term) -> fmt::Result {
    let dtype = term.dtype;
    write!(f, "  const {dtype:?}::Lane t{id} = ")?;
    match term.form {
        Form::Input(number) => write!(f, "in.v{number}.get(i)"),
        Form::Literal(value) => write!(f, "{dtype:?}::cast(i64({value:#x}ull))"),
        Form::Cast(a) => write!(f, "{dtype:?}::cast(t{a})"),
        Form::Unary(op, a) => write!(f, "op::{}(t{a})", op.name()),
        Form::Binary(op, a, b) => write!(f, "op::{}(t{a}, t{b})", op.name()),
        Form::Compare(op, a, b) => write!(f, "op::{}(t{a}, t{b})", op.name()),
        Form::Select(condition, a, b) => write!(f, "t{condition} ? t{a} : t{b}"),
        Form::Row(_, a) => write!(f, "folded.r{id}; addends.r{id} = t{a}"),
    }?;
    if term.can_fail() {
        let suspect = *term.form.operands().last().expect("an operand to check");
        let signed = matches!(
            term.form,
            Form::Binary(Binary::Pow | Binary::LeftShift | Binary::RightShift, ..)
        );
        let test = if signed { "<" } else { "==" };
        write!(f, "; fault.note(exists && t{suspect} {test} 0, {id}, t{suspect})")?;
    }
    writeln!(f, "; \\")
}
