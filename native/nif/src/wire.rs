//! Reads calls into a builder.
//!
//! A call is `{op, attributes, operands}`. An operand is a handle, a nested call (which stands
//! for all of its results), or the number of an earlier result in a list of calls.

use rustler::{Atom, Term};
use smallvec::SmallVec;
use tenrec_core::{Array, Builder, DeviceId, Error, Graph, Result, Value, ensure, invalid};

use crate::caller::Caller;
use crate::handle::Handle;
use crate::signature::Numbers;
use crate::table::{self, Call};
use crate::terms::{atoms, expected, list, read};

pub type Values = SmallVec<[Value; 3]>;

const MAX_DEPTH: usize = 16;
/// Terms can share parts, so a small one may spell out any number of operands.
const MAX_OPERANDS: usize = 1 << 23;
const NANOS_PER_OPERAND: f64 = 200.0;
pub const NANOS_PER_AXIS: f64 = 100.0;

/// The arrays of an operand that only gathers live handles of one device, with that device. It must
/// be `device`, if that is given.
pub fn gathered<'a>(
    caller: &Caller<'a>,
    operand: Term<'a>,
    mut device: Option<DeviceId>,
) -> Result<Option<(Vec<Array>, DeviceId)>> {
    let call = operand.decode::<(Atom, Term, Term)>().ok();
    let Some((.., operands)) =
        call.filter(|(op, attributes, _)| *op == atoms::tuple() && attributes.is_empty_list())
    else {
        return Ok(None);
    };
    let mut arrays = Vec::new();
    for term in list(operands)? {
        let handle =
            Handle::of(term).filter(|handle| handle.device == *device.get_or_insert(handle.device));
        let Some(Ok(array)) = handle.map(|handle| caller.open(handle)) else { return Ok(None) };
        caller.spend(NANOS_PER_OPERAND + array.shape().len() as f64 * NANOS_PER_AXIS)?;
        arrays.push(array);
    }
    Ok(Some((arrays, device.unwrap_or(DeviceId::Cpu))))
}

pub struct Reader<'c, 'a> {
    caller: &'c Caller<'a>,
    pub builder: Builder,
    /// The GPU of the handles read so far, else the CPU.
    pub device: DeviceId,
    numbered: Vec<Value>,
    operands: usize,
    /// With these, handles become parameters.
    parameters: Option<Numbers>,
}

impl<'c, 'a> Reader<'c, 'a> {
    pub fn new(caller: &'c Caller<'a>) -> Self {
        Self {
            caller,
            builder: Builder::new(),
            device: DeviceId::Cpu,
            numbered: Vec::new(),
            operands: 0,
            parameters: None,
        }
    }

    /// Makes a parameter of each handle, but for numbers that are fixed.
    pub fn with_parameters(caller: &'c Caller<'a>, numbers: Numbers) -> Self {
        Self { parameters: Some(numbers), ..Self::new(caller) }
    }

    /// Reads a list of calls and numbers their results from zero.
    pub fn statements(&mut self, calls: Term<'a>) -> Result<()> {
        for call in list(calls)? {
            let results = self.values(call)?;
            self.numbered.extend(results);
        }
        Ok(())
    }

    /// What one operand stands for.
    pub fn values(&mut self, operand: Term<'a>) -> Result<Values> {
        let mut values = Values::new();
        self.operand(operand, 0, &mut values)?;
        Ok(values)
    }

    /// The graph of one call, to be run on `device` without the compiler's passes.
    pub fn eager_graph(self, outputs: &[Value], device: DeviceId) -> Result<Graph> {
        let mut graph = self.builder.finish(outputs)?;
        if device != DeviceId::Cpu {
            graph.round_in_last_product();
        }
        Ok(graph)
    }

    fn operand(&mut self, term: Term<'a>, depth: usize, values: &mut Values) -> Result<()> {
        self.operands += 1;
        ensure!(self.operands <= MAX_OPERANDS, "a graph may have at most {MAX_OPERANDS} operands");
        self.caller.spend(NANOS_PER_OPERAND)?;
        if term.is_ref() {
            values.push(self.handle(read(term)?)?);
        } else if let Ok(call) = term.decode() {
            values.extend(self.call(call, depth)?);
        } else {
            let number: usize = term.decode().map_err(|_| expected("an operand", term))?;
            let value =
                self.numbered.get(number).ok_or_else(|| invalid!("there is no result {number}"))?;
            values.push(self.builder.check_visible(*value)?);
        }
        Ok(())
    }

    fn handle(&mut self, handle: &'a Handle) -> Result<Value> {
        if handle.device != DeviceId::Cpu {
            let (ours, theirs) =
                (std::mem::replace(&mut self.device, handle.device), handle.device);
            ensure!(
                ours == DeviceId::Cpu || ours == theirs,
                "operands are on different devices, {ours} and {theirs}; transfer one of them"
            );
        }
        let array = self.caller.open(handle)?;
        self.caller.spend(array.shape().len() as f64 * NANOS_PER_AXIS)?;
        if self.parameters.is_some_and(|numbers| numbers.leave_open(&array)) {
            return Ok(self.builder.parameter(array.spec()));
        }
        Ok(self.builder.constant(array))
    }

    fn call(
        &mut self,
        (op, attributes, operands): (Atom, Term<'a>, Term<'a>),
        depth: usize,
    ) -> Result<Values> {
        ensure!(depth < MAX_DEPTH, "calls may be nested at most {MAX_DEPTH} deep");
        let (name, rule) = table::find(op).ok_or_else(|| invalid!("unknown op :{op:?}"))?;
        let mut apply = || {
            let mut values = Values::new();
            for operand in list(operands)? {
                self.operand(operand, depth + 1, &mut values)?;
            }
            // A nested call may have ended the scope of an operand before it.
            for &value in &values {
                self.builder.check_visible(value)?;
            }
            rule(
                &mut self.builder,
                &mut Call { name, caller: self.caller, attributes, operands: &values },
            )
        };
        apply().map_err(|error: Error| if error.op.is_some() { error } else { error.in_op(name) })
    }
}
