"""Everything that Rust's host types have is in Python too."""

import inspect
import re
from pathlib import Path

import pytest
import umbel as um

ROOT = Path(__file__).parents[3]
RUNTIME = ROOT / "crates/runtime/src"

pytestmark = pytest.mark.skipif(not RUNTIME.is_dir(), reason="the Rust sources are not here")

TYPES = [
    "AccelerationStructure",
    "Array",
    "BindlessArray",
    "Buffer",
    "ByteBuffer",
    "Completion",
    "Device",
    "Event",
    "Gradients",
    "Graph",
    "Image",
    "ImageFile",
    "Optimiser",
    "Profile",
    "Profiler",
    "SavedKernel",
    "Shader",
    "SoaBuffer",
    "Stream",
    "Tape",
]

# `x_on` is `x` with the keyword `stream`. A name with a comma is a method and one of its parameters.
RENAMED = {
    "to_vec": "to_numpy",
    "new": "__init__",
    "Device.image_3d": "image",
    "Device.image_with_levels": "image,levels",
    "Device.load_image_as": "load_image,format",
    "Device.wrap_vec": "from_dlpack",
    "Optimiser.adam_with": "adam,decays",
}

# The untyped layer has types of these names too. Python's types are run-time values anyway, so it needs no such layer.
HAS_RAW_FORM = {"Array", "Buffer", "Gradients", "Image", "Optimiser", "Shader", "Tape"}

PUBLIC_FUNCTION = r"(#\[doc\(hidden\)\]\s*)?pub (?:const |unsafe )*fn (\w+)"


def blocks(text, opening):
    """The name and the body of each block that `opening` matches. Rustfmt closes one at the indent that it opens at."""
    pattern = rf"^(?P<indent> *){opening}[^\n;]*\{{\n(?P<body>.*?)^(?P=indent)\}}"
    return [(found["name"], found["body"]) for found in re.finditer(pattern, text, re.MULTILINE | re.DOTALL)]


def rust_methods(name):
    sources = {path: path.read_text() for path in RUNTIME.rglob("*.rs")}
    macros = dict(block for text in sources.values() for block in blocks(text, r"macro_rules! (?P<name>\w+)"))

    def functions(body):
        found = {function for hidden, function in re.findall(PUBLIC_FUNCTION, body) if not hidden}
        return found.union(*(functions(macros[called]) for called in re.findall(r"transfer::(\w+)!", body)))

    methods = set()
    for path, text in sources.items():
        if name in HAS_RAW_FORM and "typed" not in path.relative_to(RUNTIME).parts:
            continue
        for _, body in blocks(text, rf"impl(?:<[^\n]*?>)? (?P<name>{name})\b(?![^\n]* for )"):
            methods |= functions(body)
        for call in re.findall(rf"^transfer::\w+!\(\[.*\] {name}<", text, re.MULTILINE):
            methods |= functions(call)
    return {method for method in methods if not method.endswith(("_raw", "_raw_mut"))}


def missing(cls, methods):
    def has_twin(method):
        plain = method.removesuffix("_on")
        twin, _, parameter = RENAMED.get(f"{cls.__name__}.{plain}", RENAMED.get(plain, plain)).partition(",")
        if any(twin in inspect.get_annotations(base) for base in cls.__mro__):
            return True
        wanted = {parameter} - {""} | ({"stream"} if plain != method else set())
        return hasattr(cls, twin) and (not wanted or wanted <= set(inspect.signature(getattr(cls, twin)).parameters))

    return sorted(method for method in methods if not has_twin(method))


@pytest.mark.parametrize("name", TYPES)
def test_every_method_has_a_twin(name):
    methods = rust_methods(name)
    assert methods, "no method was found, so the sources are not read rightly"
    assert missing(getattr(um, name), methods) == []


def test_a_lack_is_found():
    methods = rust_methods("Buffer")
    assert {"slice", "to_vec", "fill_on", "native_handle", "capture"} <= methods

    class Buffer:
        def fill(self, value): ...

    assert missing(Buffer, {"fill", "fill_on", "slice"}) == ["fill_on", "slice"]


def test_every_exported_type_has_a_twin():
    exported = re.findall(
        r"(#\[doc\(hidden\)\]\s*)?pub use umbel_runtime::([^;]+);", (ROOT / "crates/umbel/src/lib.rs").read_text()
    )
    names = {name for hidden, names in exported if not hidden for name in re.findall(r"\w+", names)}
    traits = {name for path in RUNTIME.rglob("*.rs") for name in re.findall(r"pub trait (\w+)", path.read_text())}
    # Options are keywords, the list of back ends is `backends()`, failures are exceptions, and `from_dlpack` gives an array.
    otherwise = {"Config", "Context", "Result", "WrappedVec", "raw"}
    assert len(names) > 30
    assert sorted(name for name in names - traits - otherwise if not hasattr(um, name)) == []


def declared(folder, keyword, name):
    texts = [path.read_text() for path in (ROOT / "crates" / folder / "src").rglob("*.rs")]
    [body] = [body for text in texts for _, body in blocks(text, rf"pub {keyword} (?P<name>{name})\b")]
    return re.findall(r"^    (?:pub )?(\w+)\b(?!\(crate)", body, re.MULTILINE)


@pytest.mark.parametrize(
    "folder, name",
    [
        ("backend", "DeviceInfo"),
        ("backend", "Limits"),
        ("ir", "Position"),
        ("runtime", "GradientCheck"),
        ("runtime", "KernelTime"),
        ("runtime", "NativeResource"),
    ],
)
def test_records_have_the_same_fields(folder, name):
    assert list(inspect.get_annotations(getattr(um, name))) == declared(folder, "struct", name)


def test_enums_have_the_same_members():
    assert [kind.name for kind in um.DeviceKind] == declared("backend", "enum", "DeviceKind")
    rows = re.findall(
        r'^    (\w+) (\d) ([UIF])(\d+) \w+ "', (ROOT / "crates/ir/src/format.rs").read_text(), re.MULTILINE
    )
    assert [(name, int(channels), f"{kind.lower()}{int(bits) // 8}") for name, channels, kind, bits in rows] == [
        (format.name, format.channels(), format.dtype.base.str[1:]) for format in um.Format
    ]
