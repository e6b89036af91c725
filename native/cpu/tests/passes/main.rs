//! The passes keep a graph's results, and give it the structure that they promise.

mod control;
mod fusion;
mod generator;
mod memory;
mod pairs;
mod products;
mod random;
mod support;
