//! Branches, loops, deferred blocks and callbacks, and which values are visible among them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Builder;
use crate::graph::Values;
use crate::op::Control;
use crate::{DType, Graph, Op, Result, Spec, Value, ensure, invalid};

#[derive(Default)]
pub(super) struct Scopes {
    open: Vec<Scope>,
    /// Ranges of values that were defined in scopes now closed, in order and disjoint.
    hidden: Vec<std::ops::Range<Value>>,
    /// For the first output of each finished `Defer`, all of its outputs.
    deferred: FxHashMap<Value, Values>,
}

struct Scope {
    /// The latest marker of the construct.
    marker: Control,
    first_value: Value,
    /// The node of the marker that fixes the construct's result specs.
    node: usize,
}

impl Scopes {
    pub fn check_finished(&self, graph: &Graph) -> Result<()> {
        ensure!(self.open.is_empty(), "a branch or loop was left open");
        if self.deferred.is_empty() {
            return Ok(());
        }
        let kept: FxHashSet<_> = self.deferred.values().flatten().collect();
        let readers = graph.nodes.iter().filter(|node| node.control() != Some(Control::Force));
        let mut read = readers.flat_map(|node| &node.args).chain(&graph.outputs);
        ensure!(!read.any(|value| kept.contains(value)), "a deferred result must be forced first");
        Ok(())
    }
}

impl Builder {
    /// Refuses a value that comes from a branch or loop that has ended.
    pub fn check_visible(&self, value: Value) -> Result<Value> {
        let hidden = &self.scopes.hidden;
        let next = hidden.get(hidden.partition_point(|range| range.end <= value));
        let visible =
            value < self.sources.len() && !next.is_some_and(|range| range.contains(&value));
        ensure!(visible, "value {value} is not defined here");
        Ok(value)
    }

    /// Adds a marker; see [`Control`] for its arguments. `specs` are the outputs of a `Defer` or a
    /// `Callback`. `Force` takes only the first output of its `Defer`.
    pub fn control(&mut self, marker: Control, args: &[Value], specs: Vec<Spec>) -> Result<Values> {
        let specs_of =
            |this: &Self, values: &[Value]| values.iter().map(|&v| this.spec(v).clone()).collect();
        let mut args = Values::from_slice(args);
        let outs: Vec<Spec> = match marker {
            Control::If | Control::Test => {
                ensure!(
                    args.len() == 1 && self.rank(args[0]) == 0,
                    "a condition must be one scalar"
                );
                if self.dtype(args[0]) != DType::U8 {
                    args[0] = self.map(&args, DType::U8, |expr, terms| Ok(expr.truth(terms[0])))?;
                }
                if marker == Control::Test {
                    let scope =
                        self.scopes.open.last_mut().filter(|scope| scope.marker == Control::Loop);
                    scope
                        .ok_or_else(|| invalid!("a test must follow the start of a loop"))?
                        .marker = marker;
                }
                Vec::new()
            }
            Control::Loop => specs_of(self, &args),
            Control::Else => self.close(Control::If).map(|_| Vec::new())?,
            Control::EndIf | Control::EndLoop | Control::EndDefer => {
                let start = self.close(match marker {
                    Control::EndIf => Control::Else,
                    Control::EndLoop => Control::Test,
                    _ => Control::Defer,
                })?;
                let start = &self.graph.nodes[start];
                let expected = if marker == Control::EndIf { &start.args } else { &start.outs };
                let (expected, given): (Vec<_>, Vec<_>) =
                    (specs_of(self, expected), specs_of(self, &args));
                ensure!(expected == given, "expected results {expected:?}, got {given:?}");
                if marker == Control::EndDefer {
                    self.scopes.deferred.insert(start.outs[0], start.outs.clone());
                }
                if marker == Control::EndDefer { Vec::new() } else { given }
            }
            Control::Defer => {
                ensure!(
                    args.is_empty() && !specs.is_empty(),
                    "a deferred block has results and no arguments"
                );
                specs
            }
            Control::Force => {
                let kept = args.first().and_then(|first| self.scopes.deferred.get(first));
                args = kept
                    .ok_or_else(|| invalid!("only a finished deferred block can be forced"))?
                    .clone();
                specs_of(self, &args)
            }
            Control::Callback(_) => specs,
        };
        let (before, node) = (self.sources.len(), self.graph.nodes.len());
        let outs = self.push(Op::Control(marker), &args, outs);
        if marker.opens_scope() {
            let first_value = if marker == Control::Loop { before } else { self.sources.len() };
            self.scopes.open.push(Scope { marker, first_value, node });
        }
        Ok(outs)
    }

    /// Ends the innermost scope, whose latest marker must be `expected`, and returns its node.
    fn close(&mut self, expected: Control) -> Result<usize> {
        let scope = self.scopes.open.pop().filter(|scope| scope.marker == expected);
        let scope = scope.ok_or_else(|| invalid!("there is no {expected:?} to end here"))?;
        let hidden = &mut self.scopes.hidden;
        hidden.truncate(hidden.partition_point(|range| range.start < scope.first_value));
        hidden.push(scope.first_value..self.sources.len());
        Ok(scope.node)
    }
}
