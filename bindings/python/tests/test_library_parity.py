"""Everything public in the Rust libraries has a twin in Python."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

# What Python says in another way.
OTHERWISE = {
    "algorithms": {"Precision": "an argument", "Neighbours": "what a `for` loop takes"},
    "geometry": {"Overlaps": "what a `for` loop takes"},
    "sparse": {
        "Preconditioner.None": "None",
        "LinearOperator.with_diagonal": "a keyword",
        "LinearOperator.with_tape": "a keyword",
        "LinearOperator.with_transpose": "a keyword",
    },
    "physics": {"BodyExpr": "Body", "ConstraintExpr": "Constraint", "KindExpr": "Kind"},
    "render": {"Pixels": "a NumPy array"},
    "window": {"Paint": "a colour or a buffer", "raw_window_handle": "a number"},
    "cuda": {"Argument": "a buffer or a value", "Export.from_saved": "`kernels()` gives exports"},
}
# Macros that write methods for several types.
STANDS_FOR = {"$sort": ["Sort", "SortByKey"]}


def exported(text):
    lists = re.findall(r"^pub use ([^;]+);", text, re.MULTILINE)
    names = {name for names in lists for name in re.findall(r"(\w+)\s*(?=[,}]|$)", names)}
    return names | set(re.findall(r"^pub struct (\w+)", text, re.MULTILINE))


def members(text):
    """Each public method, field and case, as `Type.member`."""
    text = re.sub(r"#\[doc\(hidden\)\]\s*pub ", "", text)
    text = re.sub(r"(?ms)^#\[doc\(hidden\)\]\nimpl.*?^\}", "", text)
    block = r"^( *){}[^\n;]*?(?:\n\1where\n[^{{]*)?\{{\n(.*?)^\1\}}"
    for header, member in [
        (r"impl(?:<[^\n]*?>)? (\$?\w+)(?![^\n]* for )", r"^ +pub (?:const |unsafe )?(?:fn|const) (\w+)"),
        (r"pub struct (\w+)", r"^ +pub (\w+):"),
        (r"pub enum (\w+)", r"^    ([A-Z]\w*)"),
    ]:
        for _, owner, body in re.findall(block.format(header), text, re.MULTILINE | re.DOTALL):
            for name in STANDS_FOR.get(owner, [owner]):
                yield from (f"{name}.{found}" for found in re.findall(member, body, re.MULTILINE))


def public_names(library):
    folder = ROOT / "libs" / library / "src"
    files = [ROOT / "crates/umbel/src/cuda.rs"] if library == "cuda" else [folder / "lib.rs", *folder.rglob("*.rs")]
    texts = [file.read_text() for file in files]
    types = exported(texts[0])
    return types | {name for text in texts for name in members(text) if name.partition(".")[0] in types}


def has_twin(module, name):
    owner, _, member = name.partition(".")
    twin = getattr(module, owner, None)
    if owner not in module.__all__ or member in ("", "new"):
        return owner in module.__all__
    fields = [field.name for field in dataclasses.fields(twin)] if dataclasses.is_dataclass(twin) else []
    return hasattr(twin, member) or member in fields or any(member in inspect.get_annotations(c) for c in twin.__mro__)


@pytest.mark.parametrize("library", OTHERWISE)
def test_every_public_item_has_a_twin(library):
    module, names = importlib.import_module(f"umbel.{library}"), public_names(library)
    excused = {name for name in names if {name, name.partition(".")[0]} & OTHERWISE[library].keys()}
    assert OTHERWISE[library].keys() <= names
    assert sorted(name for name in names - excused if not has_twin(module, name)) == []


def test_the_reader_finds_each_kind_of_item():
    assert {"philox", "SOBOL_DIMENSIONS", "Rng.below", "Sort.with_bits", "Operator.sum"} <= public_names("algorithms")
    assert {"Scene.load", "Film.save", "Material.sheen", "Channel.Opacity", "LightKind.Spot"} <= public_names("render")
    assert {"Drawing.mesh", "Swapchain.vsync", "KeyCode"} <= public_names("window")
    assert {"NativeKernel.launch", "Timestamp.since"} <= public_names("cuda")
    assert not has_twin(importlib.import_module("umbel.render"), "Film.develop")
