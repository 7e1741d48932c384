"""What to write in place of a name that NumPy or another kernel language has, and Umbel has not."""

from __future__ import annotations

import re

from .matrix import Matrix
from .memory import Elements, Grid, Resource
from .numbers import Scalar, Vector
from .places import ATOMICS
from .standard import MATH


def _by_name(rows: dict[str, str]) -> dict[str, str]:
    return {name: advice for names, advice in rows.items() for name in names.split()}


_OF_THE_PACKAGE = _by_name(
    {
        "tid grid": "write `dispatch_id().x`, or `.xy` for two axes",
        "func function": "write `@callable`",
        "dataclass": "write `@struct`",
        "static": "write `unroll(range(n))`; a condition that the host knows needs no mark",
        "init": "nothing needs starting, and `Device.best()` opens a device",
        "launch": "write `kernel.dispatch(size, ...)`",
        "zeros empty field ndarray array": "write `device.array(Float, shape)` or `device.array_from(values)`",
        "sync synchronize": "write `device.wait()`",
        "syncthreads sync_block": "write `barrier()`",
        "random rand randf": "draw from an `umbel.algorithms.Rng(seed, dispatch_id().x)`",
        "f32 float32": "write `Float`",
        "f64 float64": "write `Double`",
        "i32 int32": "write `Int`",
        "u32 uint32": "write `UInt`",
        "where": "write `select(mask, a, b)`",
        "mix": "write `a.lerp(b, t)`",
    }
)
_OF_A_NUMBER = _by_name(
    {
        "astype": "write `x.cast(Int)` or `Int(x)`",
        "log": "write `x.ln()` or `math.log(x)`",
        "pow": "write `x ** y`",
        "mix": "write `a.lerp(b, t)`",
        "clip": "write `x.clamp(low, high)`",
        "sign": "write `x.sign_gl()` or `x.signum()`",
    }
)
_OF_A_VECTOR = _OF_A_NUMBER | _by_name(
    {
        "norm": "write `v.length()`",
        "norm_sqr": "write `v.length_squared()`",
        "normalized": "write `v.normalize()`",
        "sum": "write `v.element_sum()`",
    }
)
_OF_A_MATRIX = {"T": "write `m.transpose()`", "det": "write `m.determinant()`", "inv": "write `m.inverse()`"}
_ON_THE_HOST = ("to_numpy", "numpy", "fill", "write", "read", "copy_from")


def _atomic(name: str) -> str | None:
    method = name.replace("atomic_", "fetch_")
    return f"an atomic is a method of an element, as in `a[i].{method}(x)`" if method in ATOMICS else None


def of_the_package(name: str) -> str | None:
    """For a name that `umbel` lacks."""
    if found := re.fullmatch(r"(?i)(vec|mat)([234])\2?f?", name):
        return f"write `Float{found[2]}`" if found[1].lower() == "vec" else f"write `Float{found[2]}x{found[2]}`"
    spellings = [f"`x.{name}()`"] if not name.startswith("_") and hasattr(Vector, name) else []
    spellings += [f"`math.{name}(x)`"] if name in MATH else []
    return f"write {' or '.join(spellings)}" if spellings else _OF_THE_PACKAGE.get(name) or _atomic(name)


def _of_a_value(owner: object, name: str) -> str | None:
    if isinstance(owner, Vector) and re.fullmatch("[rgba]{1,4}", name):
        return f"write `{name.translate(str.maketrans('rgba', 'xyzw'))}`"
    if isinstance(owner, Scalar | Vector):
        return (_OF_A_VECTOR if isinstance(owner, Vector) else _OF_A_NUMBER).get(name) or _atomic(name)
    if isinstance(owner, Matrix):
        return _OF_A_MATRIX.get(name)
    if isinstance(owner, Elements) and name in ("size", "shape"):
        return "write `a.len()`" if isinstance(owner, Grid) else "write `len(a)`"
    if isinstance(owner, Resource):
        return "only the host can call that; a kernel indexes its memory" if name in _ON_THE_HOST else _atomic(name)
    return None


def advise(error: AttributeError) -> None:
    """Adds to the message of a kernel's error. A `__getattr__` on each class would slow all their attributes."""
    if advice := _of_a_value(error.obj, error.name or ""):
        error.args = (f"{error}; {advice}",)
