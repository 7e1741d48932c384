"""Kernels and callables in files and in pickles."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import umbel as um
from umbel import Buffer, Float, Float3, UInt


@um.struct
class Body:
    position: Float3
    is_fixed: um.Bool
    mass: um.Double


@um.kernel
def shift(bodies: Buffer[Body], by: Float3):
    i = um.dispatch_id().x
    if not bodies[i].is_fixed:
        bodies[i].position += by


@um.callable
def energy(body: Body, stiffness: Float) -> Float:
    return stiffness * body.position.dot(body.position) + Float(body.mass)


class Shapes:
    @um.callable
    def area(self, side):
        return side * side

    @um.kernel
    def fill(self, out: Buffer[Float]):
        out[0] = self.area(3.0)


def bodies():
    return np.array([((1, 0, 0), False, 0.5), ((1, 0, 0), True, 0.5)], um.dtype_of(Body))


def check_shift(shader):
    moved = bodies()
    shader.dispatch(2, moved, by=(1, 1, 1))
    assert moved["position"].tolist() == [[2, 1, 1], [1, 0, 0]]
    return moved


def check_energy(loaded, moved):
    @um.kernel
    def measure(bodies: Buffer[Body], out: Buffer[Float]):
        body = bodies[0]
        out[0] = loaded(body, 2.0)
        out[1] = um.gradient(lambda stiffness: loaded(body, stiffness), Float(2))

    out = np.zeros(2, np.float32)
    measure.dispatch(1, moved, out)
    assert out.tolist() == [12.5, 6]


def test_each_language_loads_what_the_other_saved(device, tmp_path):
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[3] / "target"))
    program = next(target.glob("debug/examples/exchange" + ".exe" * (os.name == "nt")), None)
    if program is None:
        pytest.skip("`cargo build --workspace --example exchange` builds the Rust side")
    um.SavedKernel(shift).save(tmp_path / "python-kernel.umbel")
    um.SavedCallable(energy).save(tmp_path / "python-callable.umbel")
    said = subprocess.run([program, tmp_path], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert said[0::2] == ["[[2.0, 1.0, 1.0], [1.0, 0.0, 0.0]]", "[12.5, 6.0]"]
    assert "`by` of kernel `shift` is `[f32; 3]`, but the program expects `f32`" in said[1]
    assert "-> f32`, but the program expects" in said[3]

    kernel, callable = (
        um.SavedKernel.open(tmp_path / "rust-kernel.umbel"),
        um.SavedCallable.open(tmp_path / "rust-callable.umbel"),
    )
    check_energy(callable.load((Body, Float), Float), check_shift(device.load(kernel, (Buffer[Body], Float3))))
    with pytest.raises(um.InvalidError, match="`bodies` of kernel `shift`"):
        device.load(kernel, (Buffer[Float3], Float3))
    with pytest.raises(um.InvalidError, match="expects"):
        callable.load((Body, um.Double), Float)


def test_a_saved_kernel_loads_only_with_its_signature(device, tmp_path):
    saved = pickle.loads(pickle.dumps(um.SavedKernel(shift)))
    assert (saved.name(), saved.signature()) == ("shift", "mut buffer {[f32; 3], bool, f64}, [f32; 3]")
    check_shift(device.load(saved, shift))
    for wrong in [(), (Buffer[Body],), (um.Array1[Body], Float3), (Buffer[Body], Float3, UInt)]:
        with pytest.raises(um.InvalidError, match="expects"):
            device.load(saved, wrong)
    with pytest.raises(TypeError, match=r"`signature`.*takes \(mut buffer"):
        device.load(saved, None)
    with pytest.raises(um.InvalidError, match="damaged"):
        um.SavedKernel.from_bytes(saved.to_bytes()[:-1])
    with pytest.raises(um.InvalidError, match="holds a kernel"):
        um.SavedCallable.from_bytes(saved.to_bytes())
    with pytest.raises(OSError, match="absent"):
        um.SavedKernel.open(tmp_path / "absent.umbel")


def test_groups_captures_and_images_are_in_the_signature(device):
    @um.resources
    class Pair:
        springs: um.Soa[Body]
        by: Float

    captured = device.buffer_from([3.0])

    @um.kernel
    def paint(pair: Pair, image: um.Image2d[Float]):
        image.write(um.UInt2(0, 0), pair.springs[0].position.x * pair.by + captured[0])

    saved, image = um.SavedKernel(paint), device.image(um.Format.R32Float, (1, 1))
    shader = device.load(saved, (Pair, um.Image2d[Float], Buffer[Float]))
    shader.dispatch(1, Pair(device.soa_buffer_from(bodies(), Body), 2.0), image, device.buffer_from([5.0]))
    assert image.to_numpy() == 7
    with pytest.raises(um.InvalidError, match="format of `image`"):
        saved.stages("vulkan")
    assert list(saved.stages("vulkan", um.Variant().with_format("image", um.Format.R32Float)))[:2] == [
        "traced",
        "lowered",
    ]


def test_compiled_code_and_unchecked_kernels_load_as_trusted():
    saved, device = um.SavedKernel(um.kernel(unchecked=True)(shift.__wrapped__)), um.Device("cpu")
    saved.precompile("cpu:sse2" if "x86" in os.uname().machine else "cpu")
    saved = um.SavedKernel.from_bytes(saved.to_bytes())
    assert len(saved.targets()) == 1
    check_shift(device.load_trusted(saved, shift))
    with pytest.raises(um.InvalidError, match="no bounds checks"):
        device.load(saved, shift)


def test_a_saved_callable_returns_tuples_and_faults_at_its_own_line(device):
    @um.callable
    def divide(a, b):
        assert b != 0, "by zero"
        total = 0
        for _ in range(3):
            total += a // b
        return total, Float(a) / Float(b)

    with pytest.raises(TypeError, match="`a` of `divide` has no annotation"):
        um.SavedCallable(divide)
    loaded = um.SavedCallable(divide, (UInt, UInt)).load((UInt, UInt), (UInt, Float))
    area = um.SavedCallable(Shapes().area, [Float]).load([float], float)

    @um.kernel
    def use(out: Buffer[Float], b: UInt):
        whole, exact = loaded(7, b)
        out[0] = Float(whole) + area(exact)

    out = np.zeros(1, np.float32)
    use.dispatch(1, out, 2, stream=device.default_stream())
    assert out[0] == 9 + 3.5**2
    with pytest.raises(um.Fault, match="by zero") as caught:
        use.dispatch(1, out, 0, stream=device.default_stream())
    assert caught.value.position.line == divide.__wrapped__.__code__.co_firstlineno + 2


def test_a_saved_callable_takes_only_values(device):
    captured = device.buffer(Float, 1)

    @um.callable
    def reads():
        return captured[0]

    @um.callable
    def changes(x: um.Mut[Float]):
        x += 1

    with pytest.raises(um.CompileError, match="cannot use a resource"):
        um.SavedCallable(reads)
    with pytest.raises(TypeError, match="`Mut`"):
        um.SavedCallable(changes)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_what_can_be_imported_pickles_by_name(protocol):
    for original in (shift, energy, Body, Shapes.fill, Shapes.area):
        assert pickle.loads(pickle.dumps(original, protocol)) is original is copy.deepcopy(original)
    out = np.zeros(1, np.float32)
    pickle.loads(pickle.dumps(Shapes().fill, protocol)).dispatch(1, out)
    assert out[0] == 9
    with pytest.raises(TypeError, match="pickle the kernel"):
        pickle.dumps(um.Device("reference").compile(shift))


SCRIPT = """
from __future__ import annotations
import sys, cloudpickle, umbel as um
from umbel import Buffer, Double, Float

GAIN = 10.0

@um.struct
class Pair:
    low: Float
    high: um.Float2 = (1, 2)

    @um.callable
    def total(self) -> Float:
        return self.low + self.high.y

@um.enum
class Sign:
    Plus = 0
    Minus = 1

@um.resources
class Output:
    values: Buffer[Float]

@um.callable
def nested(tree, x):
    return x * tree if isinstance(tree, int) else sum(nested(branch, x) for branch in tree)

def make(offset):
    @um.kernel(fast_math=True)
    def local(out: Output, pair: Pair, sign: Sign):
        wide: Double = GAIN
        out.values[0] = Float(wide) * pair.total() + offset if sign == Sign.Plus else 0
    return local

class Model:
    tree = (1, (2, 3))

    @um.kernel
    def run(self, out: Buffer[Float]):
        out[1] = nested(self.tree, Float(2))

sys.stdout.buffer.write(cloudpickle.dumps((nested, make(0.5), Output, Pair(1.0), Sign.Plus(), Model().run)))
"""


def test_the_rest_goes_whole_through_cloudpickle_and_needs_no_file(tmp_path):
    cloudpickle = pytest.importorskip("cloudpickle")
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": str(Path(um.__file__).parents[1])}
    data = subprocess.run([sys.executable, script], check=True, stdout=subprocess.PIPE, env=environment).stdout
    script.unlink()
    # What has been loaded can be sent on.
    for loaded in (pickle.loads(data), pickle.loads(cloudpickle.dumps(pickle.loads(data)))):
        _, kernel, output, pair, sign, method = loaded
        out = np.zeros(2, np.float32)
        kernel.dispatch(1, output(out), pair, sign)
        method.dispatch(1, out)
        assert out.tolist() == [30.5, 12]
        pickle.loads(cloudpickle.dumps(loaded))
