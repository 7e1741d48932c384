"""Kernels that are written in both languages give the same optimised IR."""

import re
import subprocess
from pathlib import Path

import pytest
import twins
import umbel as um

PROGRAM = Path(__file__).parents[3] / "target/debug/examples/twins"
NAMES = [name for name, kernel in vars(twins).items() if isinstance(kernel, um.Kernel)]


@pytest.fixture(scope="module")
def from_rust(tmp_path_factory):
    if not PROGRAM.exists():
        pytest.fail("the Rust half is not built; run `cargo build --workspace --example twins`")
    folder = tmp_path_factory.mktemp("twins")
    subprocess.run([PROGRAM, folder], check=True)
    return folder


def optimised(saved):
    """The IR that a back end gets, without source positions."""
    variant = um.Variant()
    if "image" in saved.signature():
        variant = variant.with_format("image", um.Format.Rgba8Unorm)
    text = saved.stages("cpu", variant, only="lowered")["lowered"].decode()
    return re.sub(r"^position .*\n| @\d+", "", text, flags=re.MULTILINE)


def test_there_are_twenty(from_rust):
    assert sorted(NAMES) == sorted(file.name for file in from_rust.iterdir())
    assert len(NAMES) >= 20


@pytest.mark.parametrize("name", NAMES)
def test_same_ir(from_rust, name):
    assert optimised(um.SavedKernel(getattr(twins, name))) == optimised(um.SavedKernel.open(from_rust / name))
