//! A program as text, for people.

use std::fmt::Write;

use super::Program;
use crate::expr::{Expr, Form};
use crate::op::Control;
use crate::{Kernel, Node, Op, Value};

/// Deeper nesting is not indented further, which keeps the text linear in the program's size.
const MAX_INDENT: usize = 16;

impl Program {
    /// One line for each node, then the number of kernels and the peak memory.
    pub fn explain(&self) -> String {
        let (graph, mut depth) = (&self.graph, 0);
        let mut text = format!("arguments {}\n", self.typed(&graph.params));
        for node in &graph.nodes {
            depth -= usize::from(node.control().is_some_and(Control::closes_scope));
            let results =
                if node.outs.is_empty() { String::new() } else { self.typed(&node.outs) + " = " };
            let indent = "  ".repeat(depth.min(MAX_INDENT));
            _ = writeln!(text, "{indent}{results}{}({})", describe(node), names(&node.args));
            depth += usize::from(node.control().is_some_and(Control::opens_scope));
        }
        let kernels = graph.nodes.iter().filter(|node| matches!(node.op, Op::Kernel(_))).count();
        let (results, peak) = (names(&graph.outputs), self.peak_bytes());
        text + &format!("results {results}\nkernels: {kernels}\npeak memory: {peak} bytes\n")
    }

    fn typed(&self, values: &[Value]) -> String {
        let typed: Vec<_> =
            values.iter().map(|&v| format!("%{v}: {}", self.graph.specs[v])).collect();
        typed.join(", ")
    }

    /// An estimate of the most memory held at once, beyond arguments and constants.
    pub fn peak_bytes(&self) -> usize {
        let graph = &self.graph;
        // The value whose buffer each live value reads, and how many read each such buffer.
        let (mut owners, mut readers) =
            (vec![None::<Value>; graph.specs.len()], vec![0; graph.specs.len()]);
        let (mut held, mut peak) = (0usize, 0);
        for (node, lifetimes) in graph.nodes.iter().zip(&self.lifetimes) {
            for (i, &out) in node.outs.iter().enumerate() {
                let source = node.args.get(i).and_then(|&arg| owners[arg]);
                let in_place = node.op.overwrites_first_argument() && lifetimes.moves[0];
                owners[out] = match node.op {
                    Op::Constant(_) | Op::View(_) | Op::Slice { .. } | Op::Control(_) => source,
                    _ if in_place && source.is_some() => source,
                    _ => {
                        held = held.saturating_add(graph.specs[out].bytes());
                        Some(out)
                    }
                };
                owners[out].inspect(|&owner| readers[owner] += 1);
            }
            peak = peak.max(held);
            for owner in lifetimes.drops.iter().filter_map(|&value| owners[value].take()) {
                readers[owner] -= 1;
                if readers[owner] == 0 {
                    held = held.saturating_sub(graph.specs[owner].bytes());
                }
            }
        }
        peak
    }
}

fn names(values: &[Value]) -> String {
    values.iter().map(|value| format!("%{value}")).collect::<Vec<_>>().join(", ")
}

fn describe(node: &Node) -> String {
    match &node.op {
        Op::Constant(array) => match array.uniform_value() {
            Some(value) => format!("constant[{}]", value.real()),
            None => "constant".into(),
        },
        Op::View(view) => format!("view.{}", variant(view)),
        Op::Control(marker) => variant(marker),
        Op::Kernel(Kernel::Map { expr, .. }) => format!("map[{}]", steps(expr)),
        Op::Kernel(Kernel::Reduce { expr, fold, axes, .. }) => {
            format!("reduce.{}{:?}[{}]", fold.name(), &axes[..], steps(expr))
        }
        Op::Kernel(Kernel::Dot { epilogue: Some(expr), .. }) => format!("dot[{}]", steps(expr)),
        Op::Kernel(Kernel::DotPair { between }) => format!("dot_pair[{}]", steps(between)),
        Op::Kernel(Kernel::Factor(factor)) => variant(factor),
        Op::Kernel(kernel) => variant(kernel),
        other => variant(other),
    }
}

/// The lower-case name of an enum's variant.
fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}")
        .chars()
        .take_while(char::is_ascii_alphabetic)
        .collect::<String>()
        .to_lowercase()
}

/// The ops that were fused into an expression, in order.
fn steps(expr: &Expr) -> String {
    let steps = expr.terms.iter().filter_map(|term| match term.form {
        Form::Input(_) | Form::Literal(_) => None,
        Form::Cast(_) => Some(format!("as_{}", term.dtype)),
        Form::Unary(op, _) => Some(op.name().into()),
        Form::Binary(op, ..) => Some(op.name().into()),
        Form::Compare(op, ..) => Some(op.name().into()),
        Form::Select(..) => Some("select".into()),
        Form::Row(fold, _) => Some(format!("row_{}", fold.name())),
    });
    steps.collect::<Vec<String>>().join(" ")
}
