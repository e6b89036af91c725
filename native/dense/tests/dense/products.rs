//! Products against the naive one, over every kind of stride.

use num_complex::{Complex32, Complex64};
use tenrec_dense::{ComplexProduct, Strided};

use crate::matrix::{Element, Matrix, Random};

fn strides(m: usize, n: usize) -> [(isize, isize); 9] {
    let (m, n) = (m as isize, n as isize);
    [(n, 1), (1, m), (-n, 1), (n, -1), (-1, -m), (0, 1), (1, 0), (0, 0), (2 * n, 2)]
}

fn view<T: Element>(
    data: &[T],
    m: usize,
    n: usize,
    strides: (isize, isize),
) -> (Strided<T>, Matrix<T>) {
    let (middle, (row_stride, col_stride)) = (data.len() / 2, strides);
    let offset = |i, j| i as isize * row_stride + j as isize * col_stride;
    let matrix = Matrix::new(m, n, |i, j| data[middle.wrapping_add_signed(offset(i, j))].widen());
    (Strided { start: data.as_ptr().wrapping_add(middle), row_stride, col_stride }, matrix)
}

fn check<T: Element + ComplexProduct>() {
    let random = &mut Random(2);
    let data = random.matrix::<T>(200, 200).data;
    let shapes = [
        (0, 2, 2),
        (2, 0, 3),
        (1, 1, 1),
        (3, 4, 5),
        (15, 9, 19),
        (1, 90, 70),
        (70, 90, 1),
        (70, 1, 90),
        (37, 41, 67),
        (3, 600, 5),
    ];
    for (m, k, n) in shapes {
        for (a, left) in strides(m, k).map(|strides| view(&data, m, k, strides)) {
            for (b, right) in strides(k, n).map(|strides| view(&data, k, n, strides)) {
                let product = left.dot(&right);
                let mut out = Matrix::<T>::new(m, n + 1, |_, j| if j < n { f64::NAN } else { 1.0 });
                for (accumulate, times) in [(false, 1.0), (true, 2.0)] {
                    // SAFETY: `view` indexed every entry of the operands, and `out` has `m` rows.
                    unsafe {
                        T::matmul(out.data.as_mut_ptr(), n + 1, accumulate, [a, b], [m, k, n])
                    };
                    out.assert_near(&Matrix::new(m, n + 1, |i, j| {
                        if j < n { product.at(i, j) * times } else { 1.0.into() }
                    }));
                }
            }
        }
    }
}

#[test]
fn complex_products() {
    check::<Complex32>();
    check::<Complex64>();
}
