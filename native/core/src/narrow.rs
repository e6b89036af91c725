//! Rounding to floats narrower than f32: to nearest, ties to even, once. All of it is
//! branch-free, so loops over these functions vectorise.

/// Narrows with round-to-odd, which a later rounding to fewer bits cannot tell from the exact value.
#[inline(always)]
pub fn f64_to_odd_f32(x: f64) -> f32 {
    let nearest = x as f32;
    let back = f64::from(nearest);
    let toward_zero = nearest.to_bits() - u32::from(back.abs() > x.abs());
    f32::from_bits(toward_zero | u32::from(back != x))
}

/// As [`f64_to_odd_f32`] and quicker, where the result is a normal number. Others round to nearest.
#[inline(always)]
pub fn f64_to_odd_normal_f32(x: f64) -> f32 {
    const DROPPED: u64 = (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1;
    let sticky = (x.to_bits() & DROPPED) + DROPPED;
    f64::from_bits((x.to_bits() | sticky) & !DROPPED) as f32
}

/// Converts a magnitude with round-to-odd; see [`f64_to_odd_f32`].
#[inline(always)]
pub fn u64_to_odd_f64(x: u64) -> f64 {
    const DROPPED: u64 = (1 << 11) - 1;
    let sticky = (x & !DROPPED) | (u64::from(x & DROPPED != 0) << 11);
    (if x >> 53 == 0 { x } else { sticky }) as f64
}

#[inline(always)]
pub fn to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7FFF + ((bits >> 16) & 1));
    ((if x.is_nan() { bits | 0x0040_0000 } else { rounded }) >> 16) as u16
}

#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
pub fn to_f16(x: f32) -> u16 {
    let magnitude = if x.is_nan() { 0x7E00 } else { round_magnitude::<10, 15>(x).min(0x7C00) };
    (magnitude | (x.to_bits() >> 16 & 0x8000)) as u16
}

#[inline(always)]
pub fn from_f16(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7FFF);
    let finite = widen_magnitude::<10, 15>(magnitude);
    let wide = if magnitude >= 0x7C00 { magnitude << 13 | 0x7F80_0000 } else { finite };
    f32::from_bits(wide | u32::from(bits & 0x8000) << 16)
}

#[inline(always)]
pub fn to_e5m2(x: f32) -> u8 {
    let magnitude = if x.is_nan() { 0x7E } else { round_magnitude::<2, 15>(x).min(0x7C) };
    (magnitude | (x.to_bits() >> 24 & 0x80)) as u8
}

#[inline(always)]
pub fn from_e5m2(bits: u8) -> f32 {
    from_f16(u16::from(bits) << 8)
}

/// The format has no infinity; like Nx, this saturates at 448.
#[inline(always)]
pub fn to_e4m3(x: f32) -> u8 {
    let magnitude = if x.is_nan() { 0x7F } else { round_magnitude::<3, 7>(x).min(0x7E) };
    (magnitude | (x.to_bits() >> 24 & 0x80)) as u8
}

#[inline(always)]
pub fn from_e4m3(bits: u8) -> f32 {
    let magnitude = u32::from(bits & 0x7F);
    let wide = if magnitude == 0x7F { 0x7FC0_0000 } else { widen_magnitude::<3, 7>(magnitude) };
    f32::from_bits(wide | u32::from(bits & 0x80) << 24)
}

/// Exponent and fraction bits of `|x|` in the narrow format, with no limit on the exponent.
#[inline(always)]
fn round_magnitude<const FRACTION: u32, const BIAS: u32>(x: f32) -> u32 {
    let (bits, dropped) = (x.abs().to_bits(), 23 - FRACTION);
    let rounding = (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
    let normal = (bits + rounding).wrapping_sub((127 - BIAS) << 23) >> dropped;
    // Adding a float whose last place is the smallest subnormal makes the hardware round.
    let aligner = (128 - BIAS + dropped) << 23;
    let subnormal = (x.abs() + f32::from_bits(aligner)).to_bits().wrapping_sub(aligner);
    if bits < (128 - BIAS) << 23 { subnormal } else { normal }
}

#[inline(always)]
fn widen_magnitude<const FRACTION: u32, const BIAS: u32>(bits: u32) -> u32 {
    let normal = (bits << (23 - FRACTION)) + ((127 - BIAS) << 23);
    let subnormal = bits as i32 as f32 * f32::from_bits((128 - BIAS - FRACTION) << 23);
    if bits < 1 << FRACTION { subnormal.to_bits() } else { normal }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_types_agree_with_the_half_crate() {
        for x in (0..=u32::MAX).step_by(2048).map(f32::from_bits).filter(|x| !x.is_nan()) {
            for x in [x, x.next_up()] {
                assert_eq!(to_f16(x), half::f16::from_f32(x).to_bits(), "{x:e}");
                assert_eq!(to_bf16(x), half::bf16::from_f32(x).to_bits(), "{x:e}");
            }
        }
        for wide in (0..=u16::MAX).map(half::f16::from_bits) {
            let ours = from_f16(wide.to_bits());
            assert!(ours.to_bits() == wide.to_f32().to_bits() || ours.is_nan() && wide.is_nan());
        }
    }

    #[test]
    fn f8_ties_go_to_even() {
        fn check(last: u8, to: fn(f32) -> u8, from: fn(u8) -> f32) {
            for low in 0..last {
                let tie = (from(low) + from(low + 1)) / 2.0;
                assert_eq!(to(from(low)), low);
                assert_eq!(to(tie), low + low % 2);
                assert_eq!((to(tie.next_down()), to(tie.next_up())), (low, low + 1));
            }
        }
        check(0x7B, to_e5m2, from_e5m2);
        check(0x7E, to_e4m3, from_e4m3);
        assert_eq!(from_e4m3(to_e4m3(f32::INFINITY)), 448.0);
    }

    #[test]
    fn wide_values_round_once() {
        let above_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(to_f16(f64_to_odd_f32(above_tie)), 0x3C01);
        let above_tie = (1 << 60) + (1 << 52) + 1;
        assert_eq!(to_bf16(f64_to_odd_f32(u64_to_odd_f64(above_tie))), 0x5D81);
    }
}
