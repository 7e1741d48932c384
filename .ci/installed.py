"""For `.ci/wheel`: runs an example on an installed package, which must use only the compilers that came with it."""

import importlib.metadata
import runpy
import subprocess
import sys
from pathlib import Path

import umbel as um


def loaded(name: str) -> set[Path]:
    """The files in this process's memory whose names have `name` in them."""
    paths = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    return {path for path in paths if name in path.name}


@um.kernel
def nothing() -> None:
    pass


example, *extras = sys.argv[1:]
environment, package = Path(sys.prefix).resolve(), Path(um.__file__).resolve().parent
assert package.is_relative_to(environment), package
assert not loaded("LLVM"), "importing the package opened LLVM"
runpy.run_path(example, run_name="__main__")
assert {path.parent for path in loaded("LLVM")} == {package / "_llvm"}, loaded("LLVM")

for file in ["py.typed", "_native.pyi", "_llvm/NOTICE", "_llvm/LLVM-exception.txt", "_llvm/NCSA.txt"]:
    assert (package / file).is_file(), file
metadata = importlib.metadata.metadata("umbel")
version = subprocess.check_output([environment / "bin/umbel", "--version"], text=True)
assert version == f"umbel {metadata['Version']}\n", version
assert "Apache-2.0" in metadata.get_all("License-Expression", []) + metadata.get_all("License", [])

if "cuda" in extras:
    assert ".entry umbel_nothing" in um.cuda.Export.of(nothing).ptx(90)
    # A toolkit on this machine would come first.
    assert Path("/usr/local/cuda").exists() or all(path.is_relative_to(environment) for path in loaded("nvrtc"))
