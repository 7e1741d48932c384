"""The methods that work on each component of a scalar or vector. Each has the name and meaning of Rust's."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from .._native import tracer
from . import arithmetic
from .builtins import call
from .literals import apply, cast, is_weak, keep_signed, unify, widen
from .types import NAMED, Value, as_type, coerce

if TYPE_CHECKING:
    from typing_extensions import Self

C = TypeVar("C", bound="Componentwise")
F = TypeVar("F", bound=Callable[..., Any])


def _documented(method: F, doc: str) -> F:
    method.__doc__ = doc
    return method


def _unary(op: str, doc: str) -> Callable[[C], C]:
    return _documented(lambda self, /: apply(op, (self,)), doc)


def _binary(op: str, doc: str) -> Callable[[C, Any], C]:
    return _documented(lambda self, other, /: apply(op, (self, other)), doc)


def _ternary(op: str, doc: str) -> Callable[[C, Any, Any], C]:
    return _documented(lambda self, second, third, /: apply(op, (self, second, third)), doc)


def _comparison(op: str, symbol: str) -> Callable[[Any, Any], Any]:
    order = -1 if symbol[0] == ">" else 1
    return _documented(lambda self, other, /: apply(op, (self, other)[::order]), f"`{symbol}` on each component.")


def _bit_count(op: str, doc: str) -> Callable[[Any], Any]:
    return _documented(lambda self, /: apply(op, (self,)).cast(NAMED["UInt"]), doc)


def _operator(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """An operator and its reflection. A matrix or a quaternion on the right knows its own products."""

    def forward(self: Any, other: Any) -> Any:
        return (
            NotImplemented
            if isinstance(other, Value) and not isinstance(other, Componentwise)
            else function(self, other)
        )

    return forward, lambda self, other: function(other, self)


class Componentwise(Value):
    """A scalar or a vector. An operand that is a scalar or a literal serves every component."""

    __slots__ = ()

    __add__, __radd__ = _operator(arithmetic.add)
    __sub__, __rsub__ = _operator(arithmetic.subtract)
    __mul__, __rmul__ = _operator(lambda left, right: apply("mul", (left, right)))
    __truediv__, __rtruediv__ = _operator(arithmetic.divide)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floor_divide)
    __mod__, __rmod__ = _operator(arithmetic.modulo)
    __divmod__, __rdivmod__ = _operator(lambda left, right: (left // right, left % right))
    __pow__, __rpow__ = _operator(arithmetic.power)
    __and__, __rand__ = _operator(lambda left, right: apply("and", (left, right), "&"))
    __or__, __ror__ = _operator(lambda left, right: apply("or", (left, right), "|"))
    __xor__, __rxor__ = _operator(lambda left, right: apply("xor", (left, right), "^"))
    __lshift__, __rlshift__ = _operator(lambda left, right: arithmetic.shift("shl", left, right))
    __rshift__, __rrshift__ = _operator(lambda left, right: arithmetic.shift("shr", left, right))
    __lt__ = cmplt = _comparison("lt", "<")
    __le__ = cmple = _comparison("le", "<=")
    __gt__ = cmpgt = _comparison("lt", ">")
    __ge__ = cmpge = _comparison("le", ">=")
    cmpeq = _comparison("eq", "==")
    cmpne = _comparison("ne", "!=")

    def __neg__(self) -> Self:
        negated = keep_signed(apply("neg", (self,)))
        if negated._scalar._code[0] == "u":
            raise TypeError(f"a `{type(negated).__name__}` has no sign; convert it, or use `wrapping_neg`")
        return negated

    def __pos__(self) -> Self:
        return self

    def __invert__(self) -> Self:
        return keep_signed(apply("not", (self,), "~"))

    def __abs__(self) -> Self:
        return self.abs()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        from .standard import apply_ufunc

        if method != "__call__" or options:
            raise TypeError(f"on device values `numpy.{ufunc.__name__}` takes only its operands, and does not reduce")
        return apply_ufunc(ufunc.__name__, inputs)

    def _like(self, scalar: Any) -> Any:
        name = as_type(scalar).__name__
        if NAMED.get(name) is not as_type(scalar)._scalar:
            raise TypeError(f"this takes the type of one component, such as `Float`, not `{name}`")
        return NAMED[name if self._count == 1 else f"{name}{self._count}"]

    def cast(self, scalar: Any) -> Any:
        """Rust's `as` on each component, such as `v.cast(Float)`. To `Bool` it is "is not zero"."""
        wanted = self._like(scalar)
        if is_weak(self) and wanted._is_float:
            return coerce(self, wanted)
        if is_weak(self) and wanted._layout.size == 8 and not self._origins[0].type._scalar._is_float:
            widen(self, wanted)
        return cast(self, wanted)

    def bitcast(self, scalar: Any) -> Any:
        """The same bits as another type of number of the same size."""
        wanted = self._like(scalar)
        if wanted._layout.size != self._layout.size or NAMED["Bool"] in (wanted._scalar, self._scalar):
            raise TypeError(f"a `{type(self).__name__}` has not the bits of a `{wanted.__name__}`")
        return wanted._of(tracer.convert("bitcast", self._leaves, wanted._scalar._code))

    def to_bits(self) -> Any:
        """The bits, as an unsigned integer."""
        return self.bitcast(NAMED[f"u{8 * self._layout.size // self._count}"])

    @classmethod
    def from_bits(cls, bits: Any) -> Self:
        """The float with these bits."""
        return coerce(bits, type(cls._zero().to_bits())).bitcast(cls._scalar)

    def powi(self, exponent: int) -> Self:
        """Raises it to a power that the host knows, by squaring."""
        unified = unify((self,), "Floats")
        return arithmetic.by_squaring(unified.result(unified.operands[0]), exponent.__index__())

    count_ones = _bit_count("count_ones", "The number of bits that are set.")
    leading_zeros = _bit_count("leading_zeros", "The number of zeros above the highest bit that is set.")
    trailing_zeros = _bit_count("trailing_zeros", "The number of zeros below the lowest bit that is set.")
    abs = _unary("abs", "The magnitude. That of the least signed integer wraps to itself.")
    min = _binary("min", "The lesser, ignoring a NaN.")
    max = _binary("max", "The greater, ignoring a NaN.")
    wrapping_add = _binary("add", "The same as `+`, which wraps.")
    wrapping_sub = _binary("sub", "The same as `-`, which wraps.")
    wrapping_mul = _binary("mul", "The same as `*`, which wraps.")
    wrapping_neg = _unary("neg", "Zero minus the value.")
    reverse_bits = _unary("reverse_bits", "The bits in the opposite order.")
    mul_add = _ternary("mul_add", "`self * factor + addend`, rounded once.")
    sqrt = _unary("sqrt", "The square root.")
    rsqrt = _unary("rsqrt", "One over the square root.")
    cbrt = _unary("cbrt", "The cube root.")
    hypot = _binary("hypot", "The length of the vector of the two, with no overflow on the way.")
    floor = _unary("floor", "Rounds down.")
    ceil = _unary("ceil", "Rounds up.")
    trunc = _unary("trunc", "Rounds towards zero.")
    round = _unary("round", "Rounds to the nearest integer, and ties away from zero.")
    round_ties_even = _unary("round_even", "Rounds to the nearest integer, and ties to the even one.")
    copysign = _binary("copysign", "The magnitude with the sign of `sign`.")
    exp = _unary("exp", "e to this power.")
    exp2 = _unary("exp2", "2 to this power.")
    exp_m1 = _unary("exp_m1", "`exp() - 1`, accurate near zero.")
    ln = _unary("ln", "The natural logarithm.")
    ln_1p = _unary("ln_1p", "`ln(1 + self)`, accurate near zero.")
    log2 = _unary("log2", "The logarithm to base 2.")
    log10 = _unary("log10", "The logarithm to base 10.")
    powf = _binary("pow", "Raises it to a power.")
    sin = _unary("sin", "The sine of an angle in radians.")
    cos = _unary("cos", "The cosine of an angle in radians.")
    tan = _unary("tan", "The tangent of an angle in radians.")
    asin = _unary("asin", "The inverse sine.")
    acos = _unary("acos", "The inverse cosine.")
    atan = _unary("atan", "The inverse tangent.")
    atan2 = _binary("atan2", "The angle of the point (`x`, `self`), from -π to π.")
    sinh = _unary("sinh", "The hyperbolic sine.")
    cosh = _unary("cosh", "The hyperbolic cosine.")
    tanh = _unary("tanh", "The hyperbolic tangent.")
    asinh = _unary("asinh", "The inverse hyperbolic sine.")
    acosh = _unary("acosh", "The inverse hyperbolic cosine.")
    atanh = _unary("atanh", "The inverse hyperbolic tangent.")

    def clamp(self, min: Any, max: Any) -> Self:
        """The nearest value from `min` to `max`. A NaN stays NaN."""
        return call("clamp", self, min, max)

    def signum(self) -> Self:
        """-1, 0 or 1 for an integer. For a float, 1 with its sign, or NaN."""
        return call("signum", self)

    def sign_gl(self) -> Self:
        """-1, 0 or 1, which shading languages call `sign`. Unlike `signum`, it gives 0 for a zero or a NaN."""
        return call("sign_gl", self)

    def rem_euclid(self, divisor: Any) -> Self:
        """The remainder that is never negative."""
        return call("rem_euclid", self, divisor)

    def rotate_left(self, count: Any) -> Self:
        """Shifts left, and brings the bits that leave back in at the right."""
        return call("rotate_left", self, count)

    def rotate_right(self, count: Any) -> Self:
        """Shifts right, and brings the bits that leave back in at the left."""
        return call("rotate_right", self, count)

    def abs_diff(self, other: Any) -> Any:
        """The distance between the two, which always fits."""
        return call("abs_diff", self, other)

    def div_ceil(self, divisor: Any) -> Self:
        """The quotient, rounded up."""
        return call("div_ceil", self, divisor)

    def div_euclid(self, divisor: Any) -> Self:
        """The quotient that goes with `rem_euclid`."""
        return call("div_euclid", self, divisor)

    def saturating_add(self, other: Any) -> Self:
        """The sum, or the type's bound where that would wrap."""
        return call("saturating_add", self, other)

    def saturating_sub(self, other: Any) -> Self:
        """The difference, or the type's bound where that would wrap."""
        return call("saturating_sub", self, other)

    def overflowing_add(self, other: Any) -> tuple[Any, Any]:
        """The sum, and whether it wrapped."""
        return call("overflowing_add", self, other)

    def overflowing_sub(self, other: Any) -> tuple[Any, Any]:
        """The difference, and whether it wrapped."""
        return call("overflowing_sub", self, other)

    def widening_mul(self, other: Any) -> tuple[Any, Any]:
        """The low and the high half of the whole product."""
        return call("widening_mul", self, other)

    def find_lsb(self) -> Any:
        """The position of the lowest bit that is set, or -1."""
        return call("find_lsb", self)

    def find_msb(self) -> Any:
        """The position of the highest bit that is set, or of a negative number the highest that is clear; or -1."""
        return call("find_msb", self)

    def extract_bits(self, offset: Any, count: Any) -> Self:
        """`count` bits from `offset` up, with their sign extended in a signed type. A field stops at the width."""
        return call("extract_bits", self, offset, count)

    def insert_bits(self, bits: Any, offset: Any, count: Any) -> Self:
        """The value with `count` bits from `offset` up replaced by the lowest of `bits`. A field stops at the width."""
        return call("insert_bits", self, bits, offset, count)

    def recip(self) -> Self:
        """One over it."""
        return call("recip", self)

    def sin_cos(self) -> tuple[Self, Self]:
        """The sine and the cosine."""
        return call("sin_cos", self)

    def fract(self) -> Self:
        """`self - self.trunc()`, so it is negative for a negative value."""
        return call("fract", self)

    def fract_gl(self) -> Self:
        """`self - self.floor()`, which shading languages call `fract`."""
        return call("fract_gl", self)

    def saturate(self) -> Self:
        """The nearest value from 0 to 1. A NaN gives 0."""
        return call("saturate", self)

    def lerp(self, end: Any, t: Any) -> Self:
        """`self + (end - self) * t`."""
        return call("lerp", self, end, t)

    def step(self, edge: Any) -> Self:
        """0 below `edge`, otherwise 1."""
        return call("step", self, edge)

    def smoothstep(self, start: Any, end: Any) -> Self:
        """0 up to `start`, 1 from `end`, and a cubic between."""
        return call("smoothstep", self, start, end)

    def to_radians(self) -> Self:
        """Converts from degrees."""
        return call("to_radians", self)

    def to_degrees(self) -> Self:
        """Converts from radians."""
        return call("to_degrees", self)

    def is_nan(self) -> Any:
        """Whether it is NaN."""
        return call("is_nan", self)

    def is_finite(self) -> Any:
        """Whether it is neither infinite nor NaN."""
        return call("is_finite", self)

    def is_infinite(self) -> Any:
        """Whether it is infinite."""
        return call("is_infinite", self)

    def is_sign_negative(self) -> Any:
        """Whether its sign bit is set, as that of -0.0 is."""
        return call("is_sign_negative", self)

    def mod_gl(self, divisor: Any) -> Self:
        """`self - divisor * (self / divisor).floor()`, which GLSL calls `mod`. It has the sign of the divisor."""
        return call("mod_gl", self, divisor)

    def modf(self) -> tuple[Self, Self]:
        """The fraction and the whole part, each with its sign. An infinity has no fraction."""
        return call("modf", self)

    def frexp(self) -> tuple[Any, Any]:
        """A significand whose magnitude is from 0.5 up to 1, and the power of two that makes it `self`. A zero, an
        infinity or a NaN stays as it is, with an exponent of 0."""
        return call("frexp", self)

    def ldexp(self, exponent: Any) -> Self:
        """`self` times two to a power, rounded once."""
        return call("ldexp", self, exponent)


def _name_lambdas() -> None:
    """Python's errors and `help` name a method by what its function calls itself."""
    for name, method in vars(Componentwise).items():
        if isinstance(method, FunctionType) and method.__name__ == "<lambda>" and not name.startswith("_"):
            method.__name__ = method.__qualname__ = name


_name_lambdas()
