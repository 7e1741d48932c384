//! The circular functions and their inverses.

use umbel_lang::{Bool, callable, select, table};

use super::{
    FUSED_ANGLE_BITS, Host, HostWord, Real, UNFUSED_ANGLE_BITS, Word,
    constants::{ASIN, ATAN, COS, HALF_PI, HALF_PI_BITS, HALF_PI_SHORT, SIN, TAN, TWO_OVER_PI},
    consts,
    float::{
        BIAS, FRACTION_BITS, FRACTION_MASK, WIDTH, exact_sum, low_bits, odd_series, polynomial, take_away, two_to,
    },
};

const SIGN: HostWord = 1 << (WIDTH - 1);
const LAST_BIT: HostWord = HostWord::BITS as HostWord - 1;

/// `(q, r)` with `|x| = q π/2 + r`, and |r| at most 0.8. Only the low two bits of q are right.
#[callable]
fn reduce(x: Real, fuses: bool) -> (Word, Real) {
    let size = x.abs();
    let k = (size * consts::FRAC_2_PI).round_ties_even();
    let (rest, limit) = reduce_modest(size, k, fuses);
    let quadrant = low_bits(k, 0);
    if (size > limit) & (size < Host::INFINITY) { reduce_huge(size) } else { (quadrant, rest) }
}

/// `x - k π/2`, and the greatest x for which that is accurate.
fn reduce_modest(x: Real, k: Real, fuses: bool) -> (Real, Host) {
    if fuses {
        return (take_away(x, k, HALF_PI), two_to(FUSED_ANGLE_BITS));
    }
    let last = HALF_PI_SHORT.len() - 1;
    let start = (x - k * HALF_PI_SHORT[0], k * -HALF_PI_SHORT[last]);
    let (rest, lost) = HALF_PI_SHORT[1..last].iter().fold(start, |(rest, lost), &piece| {
        let (rest, error) = exact_sum(rest, k * -piece);
        (rest, lost + error)
    });
    (rest + lost, two_to(UNFUSED_ANGLE_BITS))
}

/// Payne and Hanek's method: multiply the mantissa by just those bits of 2/π that decide the product modulo 4.
fn reduce_huge(x: Real) -> (Word, Real) {
    let bits = x.to_bits();
    let mantissa = (bits & FRACTION_MASK) | (FRACTION_MASK + 1);
    let position = (bits >> FRACTION_BITS) - (BIAS + FRACTION_BITS + 2 - WIDTH) as HostWord;
    let (first, two_over_pi) = ((position >> WIDTH.ilog2()).cast::<u32>(), table(TWO_OVER_PI));
    let words = [0u32, 1, 2, 3].map(|next| two_over_pi[first + next]);
    let window = [0, 1, 2].map(|at| shift_in(words[at], words[at + 1], position & LAST_BIT));

    let middle = mantissa * window[1];
    let low = middle + high_product(mantissa, window[2]);
    let high = mantissa * window[0] + high_product(mantissa, window[1]) + low.cmplt(middle).cast::<HostWord>();
    let quadrant = (high + (SIGN >> 2)) >> (WIDTH - 2);
    let high = high - (quadrant << (WIDTH - 2));

    // What is left is a signed fraction of a quadrant. No float is so near a multiple of π/2 that `high` has none of it.
    let sign = (high >> LAST_BIT).wrapping_neg();
    let zeros = (high ^ sign).leading_zeros().cast::<HostWord>();
    let angle = high_product(shift_in(high ^ sign, low ^ sign, zeros), HALF_PI_BITS.into());
    let unit = (((BIAS + 3 - WIDTH) as HostWord - zeros) << FRACTION_BITS) | (sign & SIGN);
    (quadrant, angle.cast::<Host>() * Real::from_bits(unit))
}

/// The high word of two, after a shift left by less than a word.
fn shift_in(high: Word, low: Word, count: Word) -> Word {
    (high << count) | (low >> 1 >> (count ^ LAST_BIT))
}

/// The high word of the product of two.
fn high_product(a: Word, b: Word) -> Word {
    let (half, mask) = (WIDTH / 2, HostWord::MAX >> (WIDTH / 2));
    let (a_high, a_low, b_high, b_low) = (a >> half, a & mask, b >> half, b & mask);
    let first = a_high * b_low + ((a_low * b_low) >> half);
    let second = a_low * b_high + (first & mask);
    a_high * b_high + (first >> half) + (second >> half)
}

/// Negates x where the top bit of a word is set.
fn flip_sign(x: Real, top: Word) -> Real {
    Real::from_bits(x.to_bits() ^ (top & SIGN))
}

/// `sin(q π/2 + r)`, negated where the top bit of `sign` is set.
fn sine(quadrant: Word, r: Real, sign: Word) -> Real {
    let square = r * r;
    let cosine = square.mul_add(polynomial(square, COS), 1.0);
    flip_sign(select((quadrant & 1).cmpeq(0), odd_series(r, square, SIN), cosine), (quadrant << (WIDTH - 2)) ^ sign)
}

pub fn sin(x: Real, fuses: bool) -> Real {
    let (quadrant, r) = reduce(x, fuses);
    sine(quadrant, r, x.to_bits())
}

pub fn cos(x: Real, fuses: bool) -> Real {
    let (quadrant, r) = reduce(x, fuses);
    sine(quadrant + 1, r, Word::ZERO)
}

pub fn tan(x: Real, fuses: bool) -> Real {
    let (quadrant, r) = reduce(x, fuses);
    let tangent = odd_series(r, r * r, TAN);
    flip_sign(select((quadrant & 1).cmpeq(0), tangent, -1.0 / tangent), x.to_bits())
}

/// `quarters * π/2 - angle`.
fn short_of(quarters: Host, angle: Real) -> Real {
    quarters * HALF_PI[0] - (angle - quarters * HALF_PI[1])
}

/// Whether |x| is past a half; and then `acos|x| / 2`, otherwise `asin|x|`.
fn small_arc(x: Real) -> (Bool, Real) {
    let size = x.abs();
    let is_steep = size.cmpgt(0.5);
    let square = select(is_steep, size.mul_add(-0.5, 0.5), x * x);
    (is_steep, odd_series(select(is_steep, square.sqrt(), size), square, ASIN))
}

pub fn asin(x: Real) -> Real {
    let (is_steep, arc) = small_arc(x);
    select(is_steep, short_of(1.0, arc * 2.0), arc).copysign(x)
}

pub fn acos(x: Real) -> Real {
    let (is_steep, arc) = small_arc(x);
    select(is_steep, select(x.cmplt(0.0), short_of(2.0, arc * 2.0), arc * 2.0), short_of(1.0, arc.copysign(x)))
}

/// The angle in the first quadrant with this tangent, or where it is steep this cotangent, which is at most 1.
fn quadrant_angle(ratio: Real, is_steep: Bool) -> Real {
    let angle = odd_series(ratio, ratio * ratio, ATAN);
    select(is_steep, short_of(1.0, angle), angle)
}

pub fn atan(x: Real) -> Real {
    let (size, is_steep) = (x.abs(), x.abs().cmpgt(1.0));
    quadrant_angle(select(is_steep, size.recip(), size), is_steep).copysign(x)
}

pub fn atan2(y: Real, x: Real) -> Real {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.cmpgt(run);
    let ratio = select(is_steep, run, rise) / select(is_steep, rise, run);
    // Two zeros or two infinities have no ratio.
    let ratio = select(rise.cmpeq(run), select(run.cmpeq(0.0), Real::ZERO, Real::ONE), ratio);
    let angle = quadrant_angle(ratio, is_steep);
    select(x.to_bits().cmpge(SIGN), short_of(2.0, angle), angle).copysign(y)
}
