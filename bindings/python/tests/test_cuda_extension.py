import os

import numpy as np
import pytest
import umbel as um
from umbel.algorithms import Operator, Scan
from umbel.cuda import Export, Launch, NativeKernel, Timestamp
from umbel.physics import Solver

SOURCE = """
extern "C" __global__ void scale(float* values, float by, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) values[i] *= by;
}
"""


@um.kernel
def add_one(values: um.Buffer[um.Float]):
    values[um.dispatch_id().x] += 1.0


@um.kernel
def clear(picture: um.Image2d[um.Float4]):
    picture.write(um.dispatch_id().xy, um.Float4(0, 0, 0, 1))


def test_exports_source_with_no_gpu():
    assert "__global__ void umbel_add_one(" in Export.of(add_one).source()
    with pytest.raises(ValueError, match="with_format"):
        Export.of(clear).source()
    assert "umbel_clear(" in Export.of(clear).with_format("picture", um.Format.Rgba8Unorm).source()
    assert "umbel_scan_tiles(" in Scan.kernels(Operator(um.UInt, 0, lambda a, b: a ^ b))[1].source()
    assert "double" in Solver.kernels(precision=um.Double)[2].source()


@pytest.mark.skipif("UMBEL_NVRTC" not in os.environ, reason="it needs NVRTC")
def test_exports_ptx():
    assert ".entry umbel_add_one" in Export.of(add_one).ptx(90)


def test_refuses_another_device():
    with pytest.raises(ValueError, match="not CUDA's"):
        NativeKernel.from_source(um.Device("reference"), "scale", SOURCE)


def test_a_native_kernel_runs_between_traced_ones(device):
    if not device.info().id.startswith("cuda"):
        pytest.skip("it needs UMBEL_DEVICE=cuda")
    stream, values = device.default_stream(), device.buffer_from(np.arange(100, dtype=np.float32))
    scale, start = NativeKernel.from_source(device, "scale", SOURCE), Timestamp.record(stream)
    add_one.dispatch(100, values)
    scale.launch(stream, Launch(4, (32, 1)), [values[10:], um.Float(3), np.uint32(90)])
    add_one.dispatch(100, values)
    assert Timestamp.record(stream).since(start) > 0
    np.testing.assert_array_equal(values.to_numpy(), np.arange(1, 101) * np.where(np.arange(100) < 10, 1, 3) + 1)
    with pytest.raises(TypeError, match="argument 1 must be .* a value with a size"):
        scale.launch(stream, Launch(1, 1), [values, 3.0, np.uint32(1)])
    with pytest.raises(ValueError, match="undefined"):
        NativeKernel.from_source(device, "scale", SOURCE.replace("*= by", "*= bye"))
