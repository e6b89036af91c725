//! Immutable strided views over shared buffers.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::layout::Tuple;
use crate::op::View;
use crate::{Axes, Buffer, DType, DeviceId, Layout, Result, Scalar, Shape, ensure, invalid};

/// The type and shape of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub dtype: DType,
    pub shape: Shape,
}

impl Spec {
    /// Leaves room to multiply any stride by a size and an element width without overflow.
    pub const MAX_ELEMENTS: usize = 1 << 56;

    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        let size = shape.iter().try_fold(1usize, |size, &n| size.checked_mul(n.max(1)));
        ensure!(
            size.is_some_and(|size| size <= Self::MAX_ELEMENTS),
            "shape {} is too large: the limit is 2^56 elements",
            Tuple(shape)
        );
        Ok(Self { dtype, shape: Shape::from_slice(shape) })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.width()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, Tuple(&self.shape))
    }
}

/// Every element that the layout reaches lies inside the buffer; kernels rely on that.
#[derive(Clone, Debug)]
pub struct Array {
    buffer: Arc<Buffer>,
    dtype: DType,
    layout: Layout,
}

impl Array {
    /// A row-major array over the start of `buffer`.
    #[inline(always)]
    pub fn new(buffer: Buffer, spec: &Spec) -> Self {
        assert!(spec.bytes() <= buffer.bytes());
        Self { buffer: Arc::new(buffer), dtype: spec.dtype, layout: Layout::dense(&spec.shape) }
    }

    /// # Safety
    /// The layout stays inside the buffer.
    #[inline(always)]
    pub(crate) unsafe fn over(buffer: Arc<Buffer>, dtype: DType, layout: Layout) -> Self {
        Self { buffer, dtype, layout }
    }

    /// A host array whose bytes `fill` must all write.
    pub fn filled_by(spec: &Spec, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let buffer = Buffer::host(spec.bytes())?;
        // SAFETY: the buffer is new, so nothing else refers to its bytes.
        fill(unsafe { std::slice::from_raw_parts_mut(buffer.address(), spec.bytes()) })?;
        Ok(Self::new(buffer, spec))
    }

    pub fn scalar(value: Scalar, dtype: DType) -> Result<Self> {
        Self::filled_by(&Spec { dtype, shape: Shape::new() }, |bytes| {
            bytes.copy_from_slice(&value.encode(dtype)[..dtype.width()]);
            Ok(())
        })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// The bytes that a dense copy would take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.width()
    }

    pub fn spec(&self) -> Spec {
        Spec { dtype: self.dtype, shape: self.layout.shape.clone() }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    #[inline]
    pub fn device(&self) -> DeviceId {
        self.buffer.device()
    }

    /// The address, on the array's device, of the element at index zero.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.buffer.address().wrapping_add(self.layout.offset * self.dtype.width())
    }

    pub fn shares_buffer(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }

    /// Whether writing to the array's elements is invisible to everything else.
    pub(crate) fn is_writable(&mut self) -> bool {
        self.layout.is_row_major() && Arc::get_mut(&mut self.buffer).is_some()
    }

    /// The elements of a row-major host array.
    pub fn host_bytes(&self) -> Option<&[u8]> {
        (self.device() == DeviceId::Cpu && self.layout.is_row_major()).then(|| {
            // SAFETY: row-major elements are one run inside the buffer, which `self` keeps alive.
            unsafe { std::slice::from_raw_parts(self.address(), self.bytes()) }
        })
    }

    /// The bytes of the one element that a host scalar, or a broadcast of one, holds.
    #[inline]
    pub fn uniform_bytes(&self) -> Option<&[u8]> {
        let Layout { shape, strides, .. } = &self.layout;
        let uniform = shape.iter().zip(strides).all(|(&n, &step)| n == 1 || n > 1 && step == 0);
        (uniform && self.device() == DeviceId::Cpu).then(|| {
            // SAFETY: the array is not empty, so its first element is inside the host buffer.
            unsafe { std::slice::from_raw_parts(self.address(), self.dtype.width()) }
        })
    }

    /// A copy that is small enough to be left out of the accounts of memory.
    pub(crate) fn detached_if_uniform(&self) -> Option<Self> {
        let buffer = Arc::new(Buffer::of_element(self.uniform_bytes()?));
        Some(Self {
            buffer,
            dtype: self.dtype,
            layout: Layout { offset: 0, ..self.layout.clone() },
        })
    }

    pub fn uniform_value(&self) -> Option<Scalar> {
        Scalar::decode(self.uniform_bytes()?, self.dtype)
    }

    /// The array with each broadcast axis cut to one element.
    pub fn without_broadcast(&self) -> Self {
        self.with_layout(self.dtype, self.layout.without_broadcast())
    }

    /// A row-major array with one axis.
    pub fn flattened(&self) -> Self {
        let mut flat = self.clone();
        flat.reshape(&[self.size()]);
        flat
    }

    /// # Panics
    /// Unless the array is row-major, and has as many elements.
    pub(crate) fn reshape(&mut self, shape: &[usize]) {
        assert!(self.layout.is_row_major() && self.size() == shape.iter().product());
        self.layout = Layout { offset: self.layout.offset, ..Layout::dense(shape) };
    }

    /// # Panics
    /// Unless `axes` is a permutation.
    pub fn transposed(&self, axes: Axes) -> Self {
        let rank = self.shape().len();
        assert!(axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)));
        let shape: Shape = axes.iter().map(|&axis| self.shape()[axis]).collect();
        self.viewed(&View::Transpose(axes), &Spec { dtype: self.dtype, shape }).expect("a view")
    }

    /// Another view from the same first element.
    ///
    /// # Safety
    /// It names only elements of this array.
    pub unsafe fn strided(&self, shape: &[usize], strides: &[isize]) -> Self {
        let (shape, strides) = (shape.into(), strides.into());
        self.with_layout(self.dtype, Layout { offset: self.layout.offset, shape, strides })
    }

    /// Stretches axes of one element, and adds leading axes, to reach `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        crate::build::check_broadcast(self.shape(), shape)?;
        let spec = Spec::new(self.dtype, shape)?;
        self.viewed(&View::Broadcast, &spec).ok_or_else(|| invalid!("cannot broadcast to {spec}"))
    }

    /// Applies a view that the builder has checked; `None` if it needs a dense copy first.
    pub(crate) fn viewed(&self, view: &View, result: &Spec) -> Option<Self> {
        let (from, to) = (self.dtype.width(), result.dtype.width());
        let layout = if from == to || result.size() == 0 {
            self.layout.viewed(view, &result.shape)?
        } else if self.layout.is_row_major() && (self.layout.offset * from).is_multiple_of(to) {
            Layout { offset: self.layout.offset * from / to, ..Layout::dense(&result.shape) }
        } else {
            self.layout.rescaled(from, to, &result.shape)?
        };
        Some(self.with_layout(result.dtype, layout))
    }

    fn with_layout(&self, dtype: DType, layout: Layout) -> Self {
        Self { buffer: self.buffer.clone(), dtype, layout }
    }
}

/// Equal arrays are known to hold the same elements; unequal ones may too.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && match (self.uniform_bytes(), other.uniform_bytes()) {
                (Some(a), Some(b)) => a == b && self.shape() == other.shape(),
                _ => self.shares_buffer(other) && self.layout == other.layout,
            }
    }
}

impl Eq for Array {}

impl Hash for Array {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.uniform_bytes() {
            Some(bytes) => bytes.hash(state),
            None => self.address().hash(state),
        }
    }
}
