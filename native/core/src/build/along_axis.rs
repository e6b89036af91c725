//! Calls that work on each line along one axis: arg-extremes, scans, sorts and FFTs.

use super::reduce::check_fold;
use super::{Builder, Padding, axis_of, inverse, join, pick, split_axes};
use crate::expr::Fold;
use crate::{DType, Kernel, Result, Value, ensure};

/// Shorter lines of narrow integers do not fill vectors, and are searched sooner in their lane.
const LONG_LINE: usize = 128;

impl Builder {
    /// Runs `kernel` on the lines along `axis`, as the rows of a matrix. Lines come out `length` long.
    fn on_lines(
        &mut self,
        kernel: Kernel,
        x: Value,
        axis: isize,
        length: usize,
        out: DType,
    ) -> Result<Value> {
        let shape = self.shape(x);
        let (line, rest) = split_axes(&[axis], shape.len())?;
        let (order, outer) = (join(&[&rest, &line]), pick(&shape, &rest));
        let count = outer.iter().product();
        let is_read_as_stored = matches!(kernel, Kernel::ArgExtreme { .. })
            && self.dtype(x).is_narrow_integer()
            && shape[line[0]] >= LONG_LINE;
        let x = if is_read_as_stored { x } else { self.cast(x, self.dtype(x).lane())? };
        let x = self.permute(x, &order);
        let rows = self.reshape(x, &[count, shape[line[0]]])?;
        let result = self.kernel(kernel, &[rows], out, &[count, length])?;
        let result = self.reshape(result, &join(&[&outer, &[length]]))?;
        Ok(self.permute(result, &inverse(&order)))
    }

    /// The length of the lines along `axis`, which must be of numbers that have an order.
    fn ordered_length(&self, x: Value, axis: isize) -> Result<usize> {
        ensure!(!self.dtype(x).is_complex(), "numbers of type {} have no order", self.dtype(x));
        Ok(self.spec(x).shape[axis_of(axis, self.rank(x))?])
    }

    /// The position of the extreme along `axis`, which stays as one.
    pub fn arg_extreme(
        &mut self,
        x: Value,
        axis: isize,
        largest: bool,
        last_tie: bool,
        out: DType,
    ) -> Result<Value> {
        ensure!(self.ordered_length(x, axis)? > 0, "axis {axis} is empty");
        let positions =
            self.on_lines(Kernel::ArgExtreme { largest, last_tie }, x, axis, 1, DType::S64)?;
        self.cast(positions, out)
    }

    pub fn sort(&mut self, x: Value, axis: isize, descending: bool) -> Result<Value> {
        let (keep, dtype) = (self.sortable_length(x, axis)?, self.dtype(x));
        let kernel = Kernel::Sort { descending, positions: false, keep };
        let sorted = self.on_lines(kernel, x, axis, keep, dtype.lane())?;
        self.cast(sorted, dtype)
    }

    /// The positions of the first `keep` elements in sorted order, or of all.
    pub fn argsort(
        &mut self,
        x: Value,
        axis: isize,
        descending: bool,
        keep: Option<usize>,
        out: DType,
    ) -> Result<Value> {
        let length = self.sortable_length(x, axis)?;
        let keep = keep.unwrap_or(length);
        ensure!(keep <= length, "cannot keep {keep} elements of an axis with size {length}");
        let kernel = Kernel::Sort { descending, positions: true, keep };
        let positions = self.on_lines(kernel, x, axis, keep, DType::S64)?;
        self.cast(positions, out)
    }

    fn sortable_length(&self, x: Value, axis: isize) -> Result<usize> {
        let length = self.ordered_length(x, axis)?;
        ensure!(
            length <= u32::MAX as usize,
            "cannot sort an axis of {length} elements: the limit is 2^32 - 1"
        );
        Ok(length)
    }

    pub fn scan(&mut self, fold: Fold, x: Value, axis: isize, reverse: bool) -> Result<Value> {
        if reverse {
            let x = self.reverse(x, &[axis])?;
            let scanned = self.scan(fold, x, axis, false)?;
            return self.reverse(scanned, &[axis]);
        }
        let (shape, dtype) = (self.shape(x), self.dtype(x));
        check_fold(fold, dtype)?;
        let axis = axis_of(axis, shape.len())?;
        let split =
            [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
        let x = self.cast(x, dtype.lane())?;
        let x = self.reshape(x, &split)?;
        let scanned = self.kernel(Kernel::Scan(fold), &[x], dtype.lane(), &split)?;
        let scanned = self.reshape(scanned, &shape)?;
        self.cast(scanned, dtype)
    }

    /// Transforms lines that are first cut, or padded with zeros, to `length`.
    pub fn fft(
        &mut self,
        x: Value,
        axis: isize,
        length: usize,
        inverse: bool,
        out: DType,
    ) -> Result<Value> {
        check_fft(length, out)?;
        let index = axis_of(axis, self.rank(x))?;
        let is_real = !inverse && self.is_halved(x, index, length);
        let lane = if is_real { out.component() } else { out };
        let x = self.resize(x, index, length, lane)?;
        self.on_lines(Kernel::Fft { inverse }, x, axis, length, out)
    }

    /// The first `length / 2 + 1` bins of [`Builder::fft`].
    pub fn real_fft(&mut self, x: Value, axis: isize, length: usize, out: DType) -> Result<Value> {
        check_fft(length, out)?;
        let (index, half) = (axis_of(axis, self.rank(x))?, length / 2 + 1);
        if !self.is_halved(x, index, length) {
            let spectrum = self.fft(x, axis, length, false, out)?;
            return Ok(self.narrow(spectrum, index, 0, half));
        }
        let x = self.resize(x, index, length, out.component())?;
        self.on_lines(Kernel::Fft { inverse: false }, x, axis, half, out)
    }

    /// Whether signals are real, and quicker to transform as complex ones of half their length.
    fn is_halved(&self, x: Value, axis: usize, length: usize) -> bool {
        let lines = self.spec(x).size() / self.spec(x).shape[axis].max(1);
        !self.dtype(x).is_complex()
            && length.is_multiple_of(2)
            && (length >= 128 || length >= 32 && lines >= 12)
    }

    fn resize(&mut self, x: Value, axis: usize, length: usize, out: DType) -> Result<Value> {
        let mut padding = vec![Padding::default(); self.rank(x)];
        padding[axis].high = (length as isize).saturating_sub(self.spec(x).shape[axis] as isize);
        let zero = self.integer(0, out)?;
        self.pad(x, zero, &padding, out)
    }

    /// The real signal of `length` samples whose spectrum starts with the lines of `x`.
    pub fn inverse_real_fft(
        &mut self,
        x: Value,
        axis: isize,
        length: usize,
        out: DType,
    ) -> Result<Value> {
        let complex = if out == DType::F64 { DType::C128 } else { DType::C64 };
        check_fft(length, complex)?;
        let x = self.resize(x, axis_of(axis, self.rank(x))?, length / 2 + 1, complex)?;
        let signal =
            self.on_lines(Kernel::Fft { inverse: true }, x, axis, length, complex.component())?;
        self.cast(signal, out)
    }
}

fn check_fft(length: usize, spectrum: DType) -> Result<()> {
    ensure!(spectrum.is_complex(), "the result must be complex, got type {spectrum}");
    ensure!(length > 0, "the length must be positive, got 0");
    Ok(())
}
