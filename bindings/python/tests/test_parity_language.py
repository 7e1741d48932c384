"""Each public function of Rust's kernel language has a Python twin of the same name."""

import re
from pathlib import Path

import pytest
import umbel as um
from umbel._language.places import ATOMICS

SOURCE = Path(__file__).parents[3] / "crates/lang/src"

VALUES = [um.Float, um.Float3]
MATRICES = [um.Float3x3, um.Float2x3]

# What a file's public functions belong to. Each must be on every one of the owners, or else on the package.
OWNERS = {
    "derivatives.rs": [],
    "loops.rs": [],
    "threads.rs": [],
    "registry.rs": [um.Registry],
    "memory/array.rs": [um.Array1, um.Array4],
    "memory/atomic.rs": [type("Element", (), ATOMICS)],
    "memory/bindless.rs": [um.Bindless],
    "memory/bytes.rs": [um.Bytes],
    "memory/image.rs": [um.Image2d, um.Image3d],
    "memory/sampler.rs": [um.Sampler],
    "memory/sampling.rs": [um.Image2d, um.Image3d],
    "memory/slice.rs": [um.Slice],
    "memory/soa.rs": [um.Soa],
    "rays/mod.rs": [um.Accel],
    "rays/query.rs": [um.RayQuery],
    "rays/values.rs": [um.Ray],
    "values/any_matrix.rs": MATRICES,
    "values/bits.rs": VALUES,
    "values/decompose.rs": MATRICES,
    "values/floats.rs": VALUES,
    "values/geometry.rs": [um.Float3],
    "values/maths.rs": VALUES,
    "values/matrix.rs": MATRICES,
    "values/packing.rs": [],
    "values/quaternion.rs": [um.FloatQuat],
    "values/scalar.rs": [um.Float],
    "values/vector.rs": [um.Float3],
}

# Files whose `pub` is not for a kernel's author, but for the macros, the runtime or the rest of the crate.
NOT_FOR_KERNELS = re.compile(
    r"tracer/|syntax/|memory/(capture|element|slot_image)|record|saved|standalone|"
    r"values/(bytes|device|elimination|formatting|jacobi|operators)"
)

# Calling the type is `new` and `constant`, `len()` is a registry's `len` and `is_empty`, and `iter()` its `iter`.
SPELT_OTHERWISE = {"new", "constant", "Registry.len", "Registry.is_empty", "Registry.iter", "FloatQuat.from_quat"}
# Methods of private types.
PRIVATE = {
    "values/floats.rs": {"of", "epsilon", "least_normal"},
    "memory/sampler.rs": {"known", "choose"},
}


def functions(file):
    text = re.sub(r"#\[doc\(hidden\)\][^{]*", "", (SOURCE / file).read_text())
    text = re.sub(r"//.*", "", text)
    names = set(re.findall(r"pub (?:const )?fn (\w+)", text))
    if "pub fn $" in text:
        # The rows of the tables that macros turn into functions.
        names |= set(re.findall(r'^ +([a-z]\w+)(?:\([\w, ]*\))? [A-Z][\w:(), ]* "', text, re.MULTILINE))
        names |= set(re.findall(r"\b((?<!\.)cmp[a-z]{2}|(?:(?:un)?pack_\w+))\b", text))
    return names - PRIVATE.get(file, set())


def test_every_file_is_accounted_for():
    files = (path.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.rs"))
    assert {file for file in files if functions(file) and not NOT_FOR_KERNELS.match(file)} == set(OWNERS)
    assert {"sin", "cmplt", "count_ones", "clamp", "wrapping_add"} <= functions("values/maths.rs")
    assert {"warp_sum", "barrier"} <= functions("threads.rs") and "fetch_xor" in functions("memory/atomic.rs")


@pytest.mark.parametrize("file", OWNERS)
def test_functions_have_twins(file):
    def has_twin(name):
        twins = [hasattr(owner, name) or f"{owner.__name__}.{name}" in SPELT_OTHERWISE for owner in OWNERS[file]]
        return name in SPELT_OTHERWISE or hasattr(um, name) or (twins and all(twins))

    assert [name for name in sorted(functions(file)) if not has_twin(name)] == []


def test_types_have_twins():
    names = set()
    for file in ("scalar", "vector", "matrix", "any_matrix", "quaternion"):
        module = (SOURCE / f"values/{file}.rs").read_text().partition("pub mod names")[2].partition("\n}\n")[0]
        stems = "Bool|Byte|Short|Int|Long|UByte|UShort|UInt|ULong|Half|Float|Double"
        names |= set(re.findall(rf"\b(?:(?:{stems})(?:\d|\dx\d|Quat)?|(?:{stems.lower()})\d)\b", module))
    assert len(names) == 114
    assert [name for name in sorted(names) if not hasattr(um, name)] == []
