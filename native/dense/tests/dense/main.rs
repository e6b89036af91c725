//! One test binary, because each one links all of faer.

mod extremes;
mod fourier;
mod matrix;
mod nx_examples;
mod products;
mod reconstruction;
