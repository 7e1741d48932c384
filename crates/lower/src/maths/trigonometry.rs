//! The circular functions and their inverses.

use std::f64::consts::FRAC_2_PI;

use umbel_ir::{Layout, Op, Scalar, Table};

use super::{
    constants::{ASIN, ATAN, COS, HALF_PI, HALF_PI_BITS, HALF_PI_SHORT, SIN, TAN, TWO_OVER_PI},
    float::{INFINITY, two_to},
    number::Number,
};

/// The words of 2/π that the largest float of a type needs, after one of zeros.
fn table_len(ty: Scalar) -> u32 {
    if ty.bits() == 32 { 8 } else { 20 }
}

/// The table that reducing a huge float of this type reads.
pub fn table(ty: Scalar) -> Table {
    let (size, len) = (ty.size() as usize, table_len(ty));
    let bits: Vec<u8> =
        vec![0; size].into_iter().chain(TWO_OVER_PI.iter().flat_map(|word| word.to_be_bytes())).collect();
    let bytes = bits.chunks(size).take(len as usize).flat_map(|word| word.iter().rev().copied()).collect();
    Table { layout: Layout::array(ty.unsigned(), len), bytes }
}

/// `(q, r)` with `|x| = q π/2 + r`, and |r| at most 0.8. Only the low two bits of the integer q are right.
fn reduce(x: Number) -> (Number, Number) {
    let size = x.abs();
    let k = (size * FRAC_2_PI).nearest();
    // Cody and Waite's method: take away k π/2 in pieces, so that whatever cancels does so exactly.
    let (rest, limit) = if x.fuses() {
        (x.constants(&HALF_PI).iter().fold(size, |rest, piece| k.mul_add(-piece, rest)), x.by_width(16, 30))
    } else {
        let pieces = x.constants(&HALF_PI_SHORT);
        let (last, middle) = (pieces[pieces.len() - 1], &pieces[1..pieces.len() - 1]);
        let (rest, lost) = middle.iter().fold((size - k * pieces[0], k * -last), |(rest, lost), piece| {
            let (rest, error) = rest.exact_sum(k * -piece);
            (rest, lost + error)
        });
        (rest + lost, x.by_width(12, 20))
    };
    let is_huge = size.gt(two_to(limit)) & size.lt(INFINITY);
    let [quadrant, rest] = is_huge.rarely([k.low_bits(0), rest], || reduce_huge(size));
    (quadrant, rest)
}

/// Payne and Hanek's method: multiply the mantissa by just those bits of 2/π that decide the product modulo 4.
fn reduce_huge(x: Number) -> [Number; 2] {
    let (word, width, fraction_bits) = (x.ty().unsigned(), i64::from(x.ty().bits()), x.fraction_bits());
    let bits = x.bitcast(word);
    let mantissa = bits & ((1 << fraction_bits) - 1) | (1 << fraction_bits);
    let position = (bits >> fraction_bits) + (width - 2 - x.bias() - fraction_bits);
    let (first, shift) = (position >> i64::from(width.ilog2()), position & (width - 1));
    let words = [0, 1, 2, 3].map(|next| (first + next).table_word(table_len(x.ty())));
    let window = [0, 1, 2].map(|at| shift_in(words[at], words[at + 1], shift));

    let middle = mantissa * window[1];
    let low = middle + high_product(mantissa, window[2]);
    let high = mantissa * window[0] + high_product(mantissa, window[1]) + low.lt(middle).cast(word);
    let quadrant = (high + (1 << (width - 3))) >> (width - 2);
    let high = high - (quadrant << (width - 2));

    // What is left is a signed fraction of a quadrant. No float is so near a multiple of π/2 that `high` has none of it.
    let sign = -(high >> (width - 1));
    let zeros = (high ^ sign).apply(Op::LeadingZeros);
    let angle =
        high_product(shift_in(high ^ sign, low ^ sign, zeros), bits.like((HALF_PI_BITS >> (64 - width)) as i64));
    let unit = (bits.like(x.bias() + 3 - width) - zeros) << fraction_bits | sign << (width - 1);
    [quadrant.cast(x.to_bits().ty()), angle.cast(x.ty()) * unit.as_float()]
}

/// The high word of two, after a shift left by less than a word.
fn shift_in<'a>(high: Number<'a>, low: Number<'a>, count: Number<'a>) -> Number<'a> {
    high << count | low >> 1 >> (count ^ (i64::from(high.ty().bits()) - 1))
}

/// The high word of the product of two unsigned words.
fn high_product<'a>(a: Number<'a>, b: Number<'a>) -> Number<'a> {
    let half = i64::from(a.ty().bits() / 2);
    let mask = (1 << half) - 1;
    let (a_high, a_low, b_high, b_low) = (a >> half, a & mask, b >> half, b & mask);
    let first = a_high * b_low + ((a_low * b_low) >> half);
    let second = a_low * b_high + (first & mask);
    a_high * b_high + (first >> half) + (second >> half)
}

/// Negates a float where the top bit of an integer is set.
pub fn flip_sign<'a>(x: Number<'a>, top: Number<'a>) -> Number<'a> {
    (x.to_bits() ^ (top & (-1 << (x.ty().bits() - 1)))).as_float()
}

/// `sin(q π/2 + r)`, negated where the top bit of `sign` is set.
fn sine<'a>(quadrant: Number<'a>, r: Number<'a>, sign: Number<'a>) -> Number<'a> {
    let square = r * r;
    let value = square.mul_add(square.polynomial(&COS), 1.0).or_if((quadrant & 1).eq(0), r.odd_series(square, &SIN));
    flip_sign(value, quadrant << (i64::from(r.ty().bits()) - 2) ^ sign)
}

pub fn sin(x: Number) -> Number {
    let (quadrant, r) = reduce(x);
    sine(quadrant, r, x.to_bits())
}

pub fn cos(x: Number) -> Number {
    let (quadrant, r) = reduce(x);
    sine(quadrant + 1, r, quadrant.like(0))
}

pub fn tan(x: Number) -> Number {
    let (quadrant, r) = reduce(x);
    let tangent = r.odd_series(r * r, &TAN);
    flip_sign((-1.0 / tangent).or_if((quadrant & 1).eq(0), tangent), x.to_bits())
}

/// `quarters * π/2 - angle`.
fn short_of(quarters: f64, angle: Number) -> Number {
    let half_pi = angle.constants(&HALF_PI);
    quarters * half_pi[0] - (angle - quarters * half_pi[1])
}

/// Whether |x| is past a half; and then `acos|x| / 2`, otherwise `asin|x|`.
fn small_arc(x: Number) -> (Number, Number) {
    let size = x.abs();
    let is_steep = size.gt(0.5);
    let square = (x * x).or_if(is_steep, size.mul_add(-0.5, 0.5));
    (is_steep, size.or_if(is_steep, square.sqrt()).odd_series(square, &ASIN))
}

pub fn asin(x: Number) -> Number {
    let (is_steep, arc) = small_arc(x);
    arc.or_if(is_steep, short_of(1.0, arc * 2.0)).copysign(x)
}

pub fn acos(x: Number) -> Number {
    let (is_steep, arc) = small_arc(x);
    let steep = (arc * 2.0).or_if(x.lt(0.0), short_of(2.0, arc * 2.0));
    short_of(1.0, arc.copysign(x)).or_if(is_steep, steep)
}

/// The angle in the first quadrant with this tangent, or where it is steep this cotangent, which is at most 1.
fn quadrant_angle<'a>(ratio: Number<'a>, is_steep: Number<'a>) -> Number<'a> {
    let angle = ratio.odd_series(ratio * ratio, &ATAN);
    angle.or_if(is_steep, short_of(1.0, angle))
}

pub fn atan(x: Number) -> Number {
    let (size, is_steep) = (x.abs(), x.abs().gt(1.0));
    quadrant_angle(size.or_if(is_steep, 1.0 / size), is_steep).copysign(x)
}

pub fn atan2<'a>(y: Number<'a>, x: Number<'a>) -> Number<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.gt(run);
    let ratio = rise.or_if(is_steep, run) / run.or_if(is_steep, rise);
    // Two zeros or two infinities have no ratio.
    let ratio = ratio.or_if(rise.eq(run), x.like(1.0).or_if(run.eq(0.0), 0.0));
    let angle = quadrant_angle(ratio, is_steep);
    angle.or_if(x.to_bits().lt(0), short_of(2.0, angle)).copysign(y)
}
