//! Threefry-2x32 with 20 rounds.

use tenrec_core::Scalar::Integer;
use tenrec_core::{Array, DType};

use crate::cases::{Values, check};
use crate::engine::run;
use crate::numbers::integer;
use crate::tensor::Tensor;

fn pair(words: [u32; 2]) -> Array {
    Tensor::from_fn(DType::U32, &[2], |i| Integer(words[i[0]].into())).to_array()
}

/// Key, counter and result, from the known-answer tests of Random123.
const PUBLISHED: [[[u32; 2]; 3]; 3] = [
    [[0, 0], [0, 0], [0x6B20_0159, 0x99BA_4EFE]],
    [[u32::MAX; 2], [u32::MAX; 2], [0x1CB9_96FC, 0xBB00_2BE7]],
    [[0x1319_8A2E, 0x0370_7344], [0x243F_6A88, 0x85A3_08D3], [0xC492_3A9C, 0x483D_F7A0]],
];

fn threefry(key: [u32; 2], [mut a, mut b]: [u32; 2]) -> [u32; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1BD1_1BDA];
    for round in 0..=20 {
        if round % 4 == 0 {
            a = a.wrapping_add(keys[round / 4 % 3]);
            b = b.wrapping_add(keys[(round / 4 + 1) % 3]).wrapping_add(round as u32 / 4);
        }
        if round < 20 {
            a = a.wrapping_add(b);
            b = b.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ a;
        }
    }
    [a, b]
}

#[test]
fn threefry_gives_the_published_vectors() {
    for [key, counter, result] in PUBLISHED {
        run([&pair(key), &pair(counter)], |b, [key, counter]| b.threefry(key, counter))
            .assert_identical(&Tensor::of(&pair(result)));
        assert_eq!(threefry(key, counter), result);
    }
}

#[test]
fn threefry_encrypts_each_pair() {
    check(30, |case| {
        let (key, shape) = ([case.rng.u32(..), case.rng.u32(..)], [2, case.budget / 3]);
        let counters = case.array(DType::U32, &shape, Values::Wild);
        let words = Tensor::of(&counters);
        let word = |i: &[usize]| {
            threefry(key, [0, 1].map(|half| integer(words.at(&[half, i[1]])) as u32))[i[0]]
        };
        let expected = Tensor::from_fn(DType::U32, &shape, |i| Integer(word(i).into()));
        run([&pair(key), &counters], |b, [key, counters]| b.threefry(key, counters))
            .assert_identical(&expected);
    });
}
