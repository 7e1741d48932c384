#!/usr/bin/env python3
"""Derives the constants of the maths library. It needs mpmath.

python3 fit.py 32 > src/maths/single/constants.rs
python3 fit.py 64 > src/maths/double/constants.rs
cargo fmt
"""

import struct
import sys
from collections.abc import Callable

import mpmath as m
from mpmath import mp, mpf

mp.prec = 1400
WIDTH = int(sys.argv[1])
SINGLE = WIDTH == 32

Curve = Callable[[mpf], mpf]


def remez(target: Curve, weight: Curve, low: mpf, high: mpf, terms: int) -> tuple[list[mpf], mpf]:
    """The polynomial whose greatest `|weight * (polynomial - target)|` on the interval is least, and that error."""
    with mp.workprec(256):
        # Chebyshev points, which never hit an end or zero, where the targets are 0/0.
        grid = [(low + high) / 2 - (high - low) / 2 * m.cospi((i + mpf(0.5)) / 1500) for i in range(1500)]
        values, weights = [target(x) for x in grid], [abs(weight(x)) for x in grid]
        chosen = [int((i + 0.5) * len(grid) / (terms + 1)) for i in range(terms + 1)]
        for _ in range(8):
            rows = [[grid[i] ** p for p in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(chosen)]
            fit = list(m.lu_solve(rows, [values[i] for i in chosen]))[:terms]
            errors = [w * (sum(c * x**p for p, c in enumerate(fit)) - v) for x, v, w in zip(grid, values, weights)]
            peaks = [0]
            for i, error in enumerate(errors):
                if (error > 0) != (errors[peaks[-1]] > 0):
                    peaks.append(i)
                elif abs(error) > abs(errors[peaks[-1]]):
                    peaks[-1] = i
            while len(peaks) > terms + 1:
                peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
            chosen = peaks
        return fit, max(map(abs, errors))


def narrow(x: float) -> float:
    return float(struct.unpack("f", struct.pack("f", x))[0])


def literal(value: mpf) -> str:
    """The shortest text that gives the nearest float."""
    if not SINGLE:
        return repr(float(value))
    exact = narrow(float(value))
    return repr(next(x for n in range(10) if narrow(x := float(f"{exact:.{n}e}")) == exact))


def emit(name: str, doc: str, values: list[mpf]) -> None:
    print(f"\n/// {doc}\npub const {name}: &[f{WIDTH}] = &[{', '.join(map(literal, values))}];")


def polynomial(name: str, doc: str, target: Curve, weight: Curve, low: mpf, high: mpf, terms: tuple[int, int]) -> None:
    """`terms` has the number for f32 and for f64; 0 leaves the polynomial out."""
    if count := terms[not SINGLE]:
        fit, error = remez(target, weight, mpf(low), mpf(high), count)
        emit(name, f"{doc} Relative error 2^{float(m.log(error, 2)):.1f}.", fit)


def odd(name: str, function_name: str, high: float, terms: tuple[int, int]) -> None:
    """`function(x) = x + x^3 P(x^2)`."""
    function = getattr(m, function_name)
    doc = f"`({function_name}(x) - x) / x³` in x², for |x| up to {high}."

    def target(z: mpf) -> mpf:
        return (function(m.sqrt(z)) / m.sqrt(z) - 1) / z

    polynomial(name, doc, target, lambda z: z**1.5 / function(m.sqrt(z)), 0, high * high, terms)


def split(name: str, doc: str, value: mpf, *shapes: tuple[int, int]) -> None:
    """`count` pieces of `bits` bits, each starting where the last ended, and then the rest."""
    count, bits = shapes[not SINGLE]
    unit, parts = mpf(2) ** (m.floor(m.log(value, 2)) + 1), []
    for _ in range(count):
        unit /= 2**bits
        parts.append(m.nint(value / unit) * unit)
        value -= parts[-1]
    emit(name, doc, parts + [value])


def sum_of(name: str, doc: str, value: mpf, count: int) -> None:
    """Each piece is the float nearest to what is left."""
    parts = []
    for _ in range(count):
        with mp.workprec(24 if SINGLE else 53):
            parts.append(+value)
        value -= parts[-1]
    emit(name, doc, parts)


print("//! Written by `fit.py`. A polynomial's coefficients start with the constant term.\n")
print('#![allow(clippy::approx_constant, reason = "a fit or a piece lies near a constant on purpose")]')

ln2, pi, root2 = +m.ln2, +m.pi, m.sqrt(2)
polynomial(
    "EXP",
    "`(exp(x) - 1 - x) / x²`, for |x| up to ln(2)/2.",
    lambda x: (m.expm1(x) - x) / x**2,
    lambda x: x * x / m.expm1(x),
    -0.3468,
    0.3469,
    (5, 11),
)
polynomial(
    "EXP2",
    "`(exp2(x) - 1) / x`, for |x| up to 1/2.",
    lambda x: (2**x - 1) / x,
    lambda x: x / 2**x,
    -0.5,
    0.5001,
    (6, 11),
)
polynomial(
    "FAST_EXP", "`(exp(x) - 1) / x`, from 0 to ln(2).", lambda x: m.expm1(x) / x, lambda x: x / m.exp(x), 0, ln2, (5, 0)
)
polynomial("FAST_EXP2", "`(exp2(x) - 1) / x`, from 0 to 1.", lambda x: (2**x - 1) / x, lambda x: x / 2**x, 0, 1, (5, 0))
odd("SINH", "sinh", 1, (3, 7))
odd("TANH", "tanh", 0.625, (5, 12))

for name, terms in ("LN", 9), ("FAST_LN", 7):
    polynomial(
        name,
        "`(ln(1 + x) - x) / x²`, for 1 + x from √½ to √2.",
        lambda x: (m.log1p(x) - x) / x**2,
        lambda x: x * x / m.log1p(x),
        1 / root2 - 1,
        root2 - 1,
        (terms, 0),
    )
ratio = ((root2 - 1) / (root2 + 1)) ** 2
polynomial(
    "LN_RATIO",
    "`(2 atanh(x) - 2x) / x³` in x², for (1 + x) / (1 - x) from √½ to √2.",
    lambda z: 2 * (m.atanh(m.sqrt(z)) / m.sqrt(z) - 1) / z,
    lambda z: z / 2,
    0,
    ratio,
    (0, 7),
)
polynomial(
    "LN_RATIO_TAIL",
    "`(2 atanh(x) - 2x - 2x³/3) / x⁵` in x², on the same range.",
    lambda z: 2 * (m.atanh(m.sqrt(z)) / m.sqrt(z) - 1 - z / 3) / z**2,
    lambda z: z * z / 2,
    0,
    ratio,
    (3, 8),
)
polynomial("CBRT", "`cbrt(x)`, from √⅛ to √8.", m.cbrt, lambda x: 1 / m.cbrt(x), 0.353, 2.829, (5, 5))

odd("SIN", "sin", 0.8, (3, 6))
odd("FAST_SIN", "sin", 1.58, (4, 0))
polynomial(
    "COS",
    "`(cos(x) - 1) / x²` in x², for |x| up to 0.8.",
    lambda z: (m.cos(m.sqrt(z)) - 1) / z,
    lambda z: z / m.cos(m.sqrt(z)),
    0,
    0.64,
    (4, 7),
)
odd("TAN", "tan", 0.8, (7, 15))
odd("ASIN", "asin", 0.5, (5, 12))
odd("ATAN", "atan", 1, (9, 20))

split("LN_2", "ln(2) as a sum. The first piece times any exponent is exact.", ln2, (1, 16), (1, 42))
split("LOG10_2", "log10(2) as a sum. The first piece times any exponent is exact.", m.log10(2), (1, 16), (1, 42))
sum_of("LOG2_E", "log2(e) as a sum.", 1 / ln2, 2)
sum_of("LOG10_E", "log10(e) as a sum.", 1 / m.log(10), 2)
sum_of("TWO_THIRDS", "2/3 as a sum.", mpf(2) / 3, 2)
sum_of("HALF_PI", "π/2 as a sum.", pi / 2, 3)
split(
    "HALF_PI_SHORT",
    "π/2 as a sum. All pieces but the last have exact products with a small count of quadrants.",
    pi / 2,
    (4, 12),
    (3, 33),
)

words = [f"{int(2 / pi * 2 ** (WIDTH * n)) % 2**WIDTH:#x}" for n in range(8 if SINGLE else 20)]
print("\n/// The bits of 2/π, from a word before the point to as far as the greatest float needs.")
print(f"pub const TWO_OVER_PI: &[u{WIDTH}] = &[{', '.join(words)}];")
print("\n/// π/2 with one bit before the point.")
print(f"pub const HALF_PI_BITS: u{WIDTH} = {int(pi / 2 * 2 ** (WIDTH - 1)):#x};")
