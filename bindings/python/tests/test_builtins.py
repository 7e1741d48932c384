"""Each method of scalars and vectors, against the same computed on the host."""

import math

import numpy as np
import pytest
import umbel as um

PAIRS = ("modf", "frexp", "sin_cos", "overflowing_add", "overflowing_sub", "widening_mul")
FLOATS = {
    "abs": abs, "signum": np.sign, "sign_gl": np.sign, "recip": np.reciprocal, "cbrt": np.cbrt, "exp": np.exp,
    "exp2": np.exp2, "exp_m1": np.expm1, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.round,
    "round_ties_even": np.rint, "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan": np.arctan, "sinh": np.sinh,
    "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh, "to_radians": np.radians, "to_degrees": np.degrees,
    "is_nan": np.isnan, "is_finite": np.isfinite, "is_infinite": np.isinf, "is_sign_negative": np.signbit,
    "modf": np.modf, "frexp": np.frexp,
}  # fmt: skip
ON_FLOATS = [(name, lambda a, b, c: (a,), host) for name, host in FLOATS.items()] + [
    *((name, lambda a, b, c: (b,), host) for name, host in {
        "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "ln": np.log, "ln_1p": np.log1p, "log2": np.log2,
        "log10": np.log10, "acosh": np.arccosh,
    }.items()),
    *((name, lambda a, b, c: (c,), host) for name, host in {
        "asin": np.arcsin, "acos": np.arccos, "atanh": np.arctanh,
    }.items()),
    *((name, lambda a, b, c: (a,), host) for name, host in {
        "fract": lambda x: x - np.trunc(x), "fract_gl": lambda x: x % 1, "saturate": lambda x: x.clip(0, 1),
        "sin_cos": lambda x: (np.sin(x), np.cos(x)),
    }.items()),
    *((name, lambda a, b, c: (a, c), host) for name, host in {
        "min": np.minimum, "max": np.maximum, "hypot": np.hypot, "copysign": np.copysign, "atan2": np.arctan2,
        "rem_euclid": lambda x, y: x % abs(y), "mod_gl": np.mod, "step": np.greater_equal, "cmpeq": np.equal,
        "cmpne": np.not_equal, "cmplt": np.less, "cmple": np.less_equal, "cmpgt": np.greater,
        "cmpge": np.greater_equal, "__floordiv__": np.floor_divide, "__mod__": np.mod, "__truediv__": np.divide,
    }.items()),
    ("powf", lambda a, b, c: (b, a), np.power),
    ("powi", lambda a, b, c: (a, -3), np.power),
    ("ldexp", lambda a, b, c: (a, 3), np.ldexp),
    ("clamp", lambda a, b, c: (a, -1, b), np.clip),
    ("mul_add", lambda a, b, c: (a, b, c), lambda x, y, z: x * y + z),
    ("lerp", lambda a, b, c: (a, b, 0.25), lambda x, y, t: x + (y - x) * t),
    ("smoothstep", lambda a, b, c: (c, -1, 1), lambda x, *_: 3 * ((x + 1) / 2) ** 2 - 2 * ((x + 1) / 2) ** 3),
]  # fmt: skip


def on_integers(bits, low):
    """Each takes Python's integers, and its result is wrapped afterwards."""
    mask, high = 2**bits - 1, low + 2**bits - 1
    one = {
        "abs": abs, "signum": lambda x: (x > 0) - (x < 0), "wrapping_neg": lambda x: -x, "__invert__": lambda x: ~x,
        "count_ones": lambda x: (x & mask).bit_count(), "leading_zeros": lambda x: bits - (x & mask).bit_length(),
        "trailing_zeros": lambda x: (x & -x).bit_length() - 1 if x else bits,
        "find_lsb": lambda x: (x & -x).bit_length() - 1, "find_msb": lambda x: max(x, ~x).bit_length() - 1,
        "reverse_bits": lambda x: int(f"{x & mask:0{bits}b}"[::-1], 2), "to_bits": lambda x: x,
    }  # fmt: skip
    two = {
        "min": min, "max": max, "wrapping_add": int.__add__, "wrapping_sub": int.__sub__, "wrapping_mul": int.__mul__,
        "__floordiv__": int.__floordiv__, "__mod__": int.__mod__, "rem_euclid": lambda x, y: x % abs(y),
        "div_euclid": lambda x, y: (x - x % abs(y)) // y, "div_ceil": lambda x, y: -(-x // y),
        "abs_diff": lambda x, y: abs(x - y), "saturating_add": lambda x, y: min(max(x + y, low), high),
        "saturating_sub": lambda x, y: min(max(x - y, low), high),
        "overflowing_add": lambda x, y: (x + y, not low <= x + y <= high),
        "overflowing_sub": lambda x, y: (x - y, not low <= x - y <= high),
        "widening_mul": lambda x, y: (x * y, x * y >> bits), "cmplt": int.__lt__,
    }  # fmt: skip
    counted = {
        "rotate_left": lambda x, n: x << n | (x & mask) >> bits - n, "__lshift__": int.__lshift__,
        "rotate_right": lambda x, n: (x & mask) >> n | x << bits - n, "__rshift__": int.__rshift__,
        "__pow__": pow,
    }  # fmt: skip
    return [
        *((name, lambda a, b: (a,), host) for name, host in one.items()),
        *((name, lambda a, b: (a, b), host) for name, host in two.items()),
        *((name, lambda a, b: (a, 3), host) for name, host in counted.items()),
        ("clamp", lambda a, b: (a, 2, 9), lambda x, least, most: min(max(x, least), most)),
        ("extract_bits", lambda a, b: (a, 2, 3), lambda x, *_: (x >> 2 & 7) - (8 if low and x & 16 else 0)),
        ("insert_bits", lambda a, b: (a, b, 2, 3), lambda x, y, *_: x & ~28 | (y & 7) << 2),
    ]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def on_device(type_, rows, inputs):
    """For each row, its results."""
    counts = [2 if name in PAIRS else 1 for name, _, _ in rows]

    @um.kernel
    def each(given: um.Array2[type_], out: um.Array2[type_]):
        i = um.dispatch_id().x
        values, results = [given[at, i] for at in range(len(inputs))], []
        for name, pick, _ in rows:
            first, *rest = pick(*values)
            results += parts(getattr(first, name)(*rest))
        for at, result in enumerate(results):
            out[at, i] = type_(result)

    shape = um.dtype_of(type_).shape
    given = inputs.reshape(len(inputs), -1, *shape)
    out = np.zeros((sum(counts), *given.shape[1:]), inputs.dtype)
    um.Device("reference").compile(each).dispatch(given.shape[1], given, out)
    return np.split(out.reshape(len(out), -1), np.cumsum(counts)[:-1])


@pytest.mark.parametrize("type_", [um.Float, um.Double, um.Half, um.Float3, um.Double2, um.Half4])
def test_floats(type_):
    dtype = um.dtype_of(type_).base
    a, b, c = np.linspace(-2.9, 3.3, 12), np.linspace(1.1, 4, 12), np.linspace(0.9, -0.83, 12)
    inputs = np.array([a, b, c], dtype)
    tolerance = 16 * np.finfo(dtype).eps
    for (name, pick, host), found in zip(ON_FLOATS, on_device(type_, ON_FLOATS, inputs), strict=True):
        wanted = np.array(parts(host(*pick(*inputs.astype(float)))), float)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize(
    "type_", [um.Int, um.UInt, um.Long, um.ULong, um.Byte, um.UShort, um.Int3, um.ULong2, um.UByte4]
)
def test_integers(type_):
    limits = np.iinfo(um.dtype_of(type_).base)
    low, high, sign = limits.min, limits.max, -1 if limits.min else 1
    a = [0, 1, 7, 7 * sign, 7, 7 * sign, low, low, high, high, 100, 24]
    b = [3, high, 2, 2, 2 * sign, 2 * sign, sign, high, high, 2 * sign, 100, 5]
    rows = on_integers(limits.bits, low)
    for (name, pick, host), found in zip(rows, on_device(type_, rows, np.array([a, b], limits.dtype)), strict=True):
        wanted = [
            [(part - low) % 2**limits.bits + low for part in parts(host(*pick(*pair)))]
            for pair in zip(a, b, strict=True)
        ]
        assert found.T.tolist() == wanted, name


@pytest.mark.parametrize("type_", [um.Float3, um.Double3])
def test_geometry(type_):
    a, b = np.array([0.6, 0, -0.8]), np.array([2, 1, 2]) / 3
    cosine = a @ b
    rows = [
        (lambda a, b: a.dot(b), cosine),
        (lambda a, b: a.cross(b), np.cross(a, b)),
        (lambda a, b: a.xz.perp_dot(b.xz), a[0] * b[2] - a[2] * b[0]),
        (lambda a, b: (2 * a).length() + (3 * a).length_squared(), 11),
        (lambda a, b: a.distance(b), math.dist(a, b)),
        (lambda a, b: a.distance_squared(b), math.dist(a, b) ** 2),
        (lambda a, b: (3 * a).normalize() + (0 * a).normalize_or_zero(), a),
        (lambda a, b: a.reflect(b), a - 2 * cosine * b),
        (lambda a, b: a.refract(b, 0.5), 0.5 * a - (0.5 * cosine + math.sqrt(1 - 0.25 * (1 - cosine**2))) * b),
        (lambda a, b: a.face_forward(b, b), -a),
        (lambda a, b: (a.element_sum(), b.element_product(), a.min_element()), (-0.2, 4 / 27, -0.8)),
        (lambda a, b: (a.max_element(), (a < 0).any(), (a < 0).all()), (0.6, 1, 0)),
        (lambda a, b: a.zy.extend(b.to_array()[0]), (-0.8, 0, 2 / 3)),
    ]
    functions = [function for function, _ in rows]

    @um.kernel
    def each(a: type_, b: type_, out: um.Buffer[type_]):
        for at, function in enumerate(functions):
            out[at] = function(a, b)

    out = np.zeros(len(rows), um.dtype_of(type_))
    um.Device("reference").compile(each).dispatch(1, tuple(a), tuple(b), out)
    np.testing.assert_allclose(out, [np.broadcast_to(wanted, 3) for _, wanted in rows], atol=1e-6)
