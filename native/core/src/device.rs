//! What the engine needs from a place where arrays live and kernels run.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

use crate::{Array, Buffer, Error, Kernel, Result, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceId {
    Cpu,
    Cuda(usize),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str(":cpu"),
            Self::Cuda(ordinal) => write!(f, "{{:cuda, {ordinal}}}"),
        }
    }
}

/// One queue of work on one device. Several may share a [`DeviceId`], and so their arrays.
pub trait Device: Send + Sync {
    fn id(&self) -> DeviceId;

    /// Memory with arbitrary contents.
    fn allocate(&self, bytes: usize) -> Result<Buffer>;

    /// A host array's elements on this device.
    fn upload(&self, cx: &Context, array: &Array) -> Result<Array>;

    /// The elements of one of this device's arrays on the host.
    fn download(&self, cx: &Context, array: &Array) -> Result<Array>;

    /// Copies `from`, broadcast to the shape of `to`, into the elements of `to`.
    ///
    /// # Safety
    /// Both are on this device (or `from` is a uniform host array), of one element width and not
    /// empty. Nothing else reads or writes the elements of `to`, and they are distinct.
    unsafe fn copy(&self, cx: &Context, to: &Array, from: &Array) -> Result<()>;

    /// As [`Device::copy`], with one side first moved by starts that are in the device's memory.
    /// The host's starts are always known, so the CPU needs none of this.
    ///
    /// # Safety
    /// As for [`Device::copy`], wherever the starts move that side.
    unsafe fn copy_shifted(
        &self,
        _: &Context,
        _to: &Array,
        _from: &Array,
        _: &Shift,
    ) -> Result<()> {
        unreachable!("no start is in this device's memory")
    }

    /// Runs a kernel.
    ///
    /// # Safety
    /// The arrays are on this device, apart from uniform host arguments (see
    /// [`Array::uniform_bytes`]), and match the specs that the builder gave the kernel's node.
    /// The outputs are row-major, not all empty, and nothing else reads or writes them.
    unsafe fn launch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
    ) -> Result<()>;

    /// Copies `from` to `out`, and launches a kernel that changes `out` in place.
    ///
    /// # Safety
    /// As for [`Device::copy`] and [`Device::launch`].
    unsafe fn launch_on_copy(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        from: &Array,
        out: &Array,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            self.copy(cx, out, from)?;
            self.launch(cx, kernel, args, std::slice::from_ref(out))
        }
    }

    /// As [`Device::launch`], for a node that is run many times.
    ///
    /// # Safety
    /// As for [`Device::launch`], and `memo` is only ever passed with this kernel and these specs.
    unsafe fn relaunch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
        _memo: &Memo,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.launch(cx, kernel, args, outs) }
    }

    /// The kernel as a routine, if it is that short and its arrays suit one.
    ///
    /// # Safety
    /// As for [`Device::launch`].
    unsafe fn routine(&self, _: &Kernel, _args: &[Array], _outs: &[Array]) -> Option<Routine> {
        None
    }

    /// The same for a copy, whose argument is `from`.
    ///
    /// # Safety
    /// As for [`Device::copy`].
    unsafe fn copy_routine(&self, _to: &Array, _from: &Array) -> Option<Routine> {
        None
    }
}

pub type Routine = Box<dyn Bound>;

/// A kernel that is bound to the specs and strides of its arrays. It is too short to be shared among
/// threads, or cancelled.
pub trait Bound: Send + Sync {
    /// Returns whether it succeeded. If not, a launch will, or will say what is wrong.
    ///
    /// # Safety
    /// These are the addresses of arguments and then outputs as [`Device::launch`] asks for them, with
    /// the specs and strides that the kernel was bound to.
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool;
}

/// Where the first device to run a node may keep what it worked out, for later runs.
pub type Memo = OnceLock<Box<dyn Any + Send + Sync>>;

/// Starts that only a device knows. Reading them would make the host wait for it.
pub struct Shift {
    pub starts: Vec<Start>,
    /// Whether they move the target of a copy, or its source.
    pub moves_target: bool,
}

/// Moves an array by `stride` elements, `value` times.
pub struct Start {
    /// An integer scalar, to be clamped to `0..=last`.
    pub value: Array,
    pub last: usize,
    pub stride: isize,
}

/// The circumstances of one call into the engine.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub device: &'a dyn Device,
    /// Whether anyone still waits for the result. Only the calling thread may ask.
    pub wanted: &'a dyn Fn() -> bool,
    /// False on a thread that must not wait for other threads.
    pub may_block: bool,
}

impl<'a> Context<'a> {
    /// For work that is never cancelled.
    pub fn new(device: &'a dyn Device) -> Self {
        Self { device, wanted: &|| true, may_block: true }
    }

    pub fn check_wanted(&self) -> Result<()> {
        if (self.wanted)() { Ok(()) } else { Err(Error::cancelled()) }
    }

    /// A row-major array with arbitrary contents.
    #[inline(always)]
    pub fn allocate(&self, spec: &Spec) -> Result<Array> {
        Ok(Array::new(self.device.allocate(spec.bytes())?, spec))
    }

    /// Brings a host array to the device. Arrays of another GPU are refused.
    pub fn adopt(&self, array: Array) -> Result<Array> {
        match (array.device(), self.device.id()) {
            (theirs, ours) if theirs == ours => Ok(array),
            (DeviceId::Cpu, _) => self.device.upload(self, &array),
            (theirs, ours) => Err(crate::invalid!(
                "operands are on different devices, {theirs} and {ours}; transfer one of them"
            )),
        }
    }

    pub fn to_host(&self, array: Array) -> Result<Array> {
        if array.device() == DeviceId::Cpu {
            return Ok(array);
        }
        self.device.download(self, &self.adopt(array)?)
    }

    /// A row-major copy in a buffer of its own.
    pub fn copy(&self, array: &Array) -> Result<Array> {
        let (from, to) = (self.adopt(array.clone())?, self.allocate(&array.spec())?);
        // SAFETY: `to` is new and has the spec of `from`.
        unsafe { self.write(&to, &from) }?;
        Ok(to)
    }

    /// The array itself if it is row-major, else a copy that is.
    pub fn dense(&self, array: &Array) -> Result<Array> {
        if array.layout().is_row_major() { Ok(array.clone()) } else { self.copy(array) }
    }

    /// # Safety
    /// As for [`Device::copy`], except that `to` may be empty.
    pub(crate) unsafe fn write(&self, to: &Array, from: &Array) -> Result<()> {
        // SAFETY: passed on from the caller.
        if to.size() == 0 { Ok(()) } else { unsafe { self.device.copy(self, to, from) } }
    }
}
