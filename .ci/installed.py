"""Runs the README's example on an installed package, which must use only the compilers that came with it.

After the README's path, `cuda` asks to check that extra, and `notices` those that a released wheel has.
"""

import importlib.metadata
import re
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import umbel as um


def loaded(name: str) -> set[Path]:
    """The files in this process's memory whose names have `name` in them."""
    paths = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    return {path for path in paths if name in path.name}


@um.kernel
def nothing() -> None:
    pass


readme, *extras = sys.argv[1:]
environment, package = Path(sys.prefix).resolve(), Path(um.__file__).resolve().parent
assert package.is_relative_to(environment), package
is_linux = sys.platform == "linux"
assert not (is_linux and loaded("LLVM")), "importing the package opened LLVM"
with tempfile.TemporaryDirectory() as folder:
    example = Path(folder, "example.py")
    example.write_text(re.findall(r"(?s)```python\n(.*?)```", Path(readme).read_text("utf-8"))[0], "utf-8")
    runpy.run_path(str(example), run_name="__main__")
assert not is_linux or {path.parent for path in loaded("LLVM")} == {package / "_llvm"}, loaded("LLVM")
assert any(path.stat().st_size > 1 << 20 for path in (package / "_llvm").iterdir()), "the package has no LLVM"

for file in ["py.typed", "_native.pyi", "_llvm/NOTICE", "_llvm/LLVM-exception.txt", "_llvm/NCSA.txt"]:
    assert (package / file).is_file(), file
metadata = importlib.metadata.metadata("umbel")
version = subprocess.check_output([Path(sysconfig.get_path("scripts"), "umbel"), "--version"], text=True)
assert version == f"umbel {metadata['Version']}\n", version
assert "Apache-2.0" in metadata.get_all("License-Expression", []) + metadata.get_all("License", [])

if "notices" in extras:
    distribution = importlib.metadata.distribution("umbel")
    assert distribution.read_text("licenses/notices/rust-standard-library.html")
    crates = distribution.read_text("licenses/notices/rust-crates.txt") or ""
    for crate in ["pyo3", "wgpu", "cudarc", "objc2", "windows"]:
        assert f"    {crate} " in crates, f"the notices lack {crate}"

if "cuda" in extras:
    assert ".entry umbel_nothing" in um.cuda.Export.of(nothing).ptx(90)
    # A toolkit on this machine would come first.
    assert Path("/usr/local/cuda").exists() or all(path.is_relative_to(environment) for path in loaded("nvrtc"))
