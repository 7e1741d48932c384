"""Runs every example, as built by `cargo test --workspace --no-run`, and checks that each draws something.

examples.py [NAME...]              at a small size
examples.py --gallery [NAME...]    at full size, and rewrites the pictures in docs/gallery
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import tomllib
from PIL import Image, ImageOps, ImageStat

ROOT = Path(__file__).resolve().parents[1]
PYTHON_EXAMPLES = ROOT / "bindings/python/examples"
GALLERY = ROOT / "docs/gallery"
THUMBNAIL = (320, 200)


@dataclass(frozen=True)
class Example:
    """The arguments of each size of run. The last PNG in order of name is the example's picture."""

    small: str = ""
    full: str = ""
    draws: bool = True


def simulation(frame: int, small: str = "") -> Example:
    return Example(
        f"--output . --frames 3 --every 3 --size 96 60 --detail 40 {small}",
        f"--output . --frames {frame} --every {frame} --size 640 400",
    )


PHOTO = shlex.quote(str(GALLERY / "renderer.jpg"))
EXAMPLES = {
    "bindless": Example(),
    "boxes": simulation(75),
    "cloth": simulation(70),
    "dam_break": simulation(50),
    "drape": simulation(70),
    "fill": Example(),
    "filter": Example(f"{PHOTO} out.png", f"{PHOTO} out.png"),
    "fit_image": Example(f"{PHOTO} out.png --steps 3", f"{PHOTO} out.png"),
    "flip": Example("out.png 16"),
    "interop": Example(),
    "inverse_volume": Example("--size 12"),
    "life": Example(),
    "matrix_product": Example(),
    "mpm": simulation(40),
    "native_cuda": Example(draws=False),
    "newton_cloth": Example(),
    "ray_march": Example(),
    "ray_queries": Example(),
    "smoke": simulation(200),
    "splash": simulation(50, "--samples 1"),
    "throw": Example(),
    "volume": Example(),
    "wind_tunnel": simulation(120),
}


def commands() -> dict[str, list[str]]:
    """How to start each example that the repository has."""
    manifest = tomllib.loads((ROOT / "crates/umbel/Cargo.toml").read_text())
    built = {entry["name"]: [str(ROOT / "target/debug/examples" / entry["name"])] for entry in manifest["example"]}
    return built | {script.stem: [sys.executable, str(script)] for script in PYTHON_EXAMPLES.glob("*/*.py")}


def run(name: str, command: list[str], is_gallery: bool) -> None:
    example, start = EXAMPLES[name], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command + shlex.split(example.full if is_gallery else example.small),
            check=False,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(PYTHON_EXAMPLES.parent)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode != 0:
            sys.exit(f"{done.stdout}\nthe example {name} ended with {done.returncode}")
        if example.draws:
            picture = Image.open(max(Path(folder).glob("*.png"))).convert("RGB")
            if max(ImageStat.Stat(picture).stddev) < 5:
                sys.exit(f"the example {name} drew a blank picture")
            if is_gallery:
                ImageOps.pad(picture, THUMBNAIL, color="white").save(GALLERY / f"{name}.jpg", quality=85)
    print(f"example {name}: {time.monotonic() - start:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gallery", action="store_true")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options, found = parser.parse_args(), commands()
    if odd := found.keys() ^ EXAMPLES.keys() or set(options.names) - found.keys():
        sys.exit(f"not both an example and in this script's table: {', '.join(sorted(odd))}")
    for name in options.names or EXAMPLES:
        # The other examples run on any device.
        if name == "interop" and "UMBEL_TEST_WGPU" not in os.environ:
            print("Skipping the example interop, which needs Vulkan.")
        else:
            run(name, found[name], options.gallery)


if __name__ == "__main__":
    main()
