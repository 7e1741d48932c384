"""Memory that is shared with NumPy and PyTorch on the host."""

import ctypes
import gc
import os
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
import umbel as um
from numpy.testing import assert_array_equal


@pytest.fixture
def cpu():
    return um.Device("cpu")


def placed(shape, dtype="f4", gap=2048):
    """An array of 0, 1, 2 and so on that ends `gap` bytes before the end of a page."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.empty(size + 8192, "u1")
    start = -(room.ctypes.data + size + gap) % 4096
    array = room[start : start + size].view(dtype).reshape(shape)
    array.flat = np.arange(array.size)
    return array


class Legacy:
    """A producer from before DLPack had versions."""

    def __init__(self, source):
        self.source, self.__dlpack_device__ = source, source.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def test_an_export_shares_any_view(cpu):
    values = np.arange(72, dtype="f4").reshape(4, 6, 3)
    array = cpu.array_from(values, um.Float3)
    for view in (lambda a: a[1:, ::2], lambda a: a[:, 2], lambda a: a[:1], lambda a: a[:0]):
        assert_array_equal(np.from_dlpack(view(array)), view(values), strict=True)
        assert_array_equal(np.from_dlpack(Legacy(view(array))), view(values), strict=True)
    np.from_dlpack(array.T)[5, 0] = -1
    assert array[0, 5].tolist() == [-1, -1, -1]
    np.from_dlpack(array, copy=True)[...] = 0
    assert array[0, 5, ...].tolist() == [-1, -1, -1]
    assert_array_equal(np.from_dlpack(array[:0:-1], copy=True), values[:0:-1])
    with pytest.raises(BufferError, match="reversed"):
        np.from_dlpack(array[::-1])


def test_an_export_follows_every_streams_work_and_outlives_its_buffer(cpu):
    buffer, stream = cpu.buffer(um.Int, 1 << 20), cpu.create_stream()
    stream.callback(lambda: time.sleep(0.05))
    buffer[:10].fill(1, stream=stream)
    buffer[10:].fill(2)
    shared = np.from_dlpack(buffer)
    del buffer
    gc.collect()
    assert shared.sum() == 2 * len(shared) - 10


def test_every_device_exports_to_the_host(device):
    buffer = device.buffer_from([1.0, 2.0])
    assert np.from_dlpack(buffer, device="cpu").tolist() == [1, 2]
    if device.info().id != "cpu":
        with pytest.raises(BufferError, match="only as a copy"):
            np.from_dlpack(buffer, device="cpu", copy=False)
    with pytest.raises(BufferError, match="structs"):
        np.from_dlpack(device.buffer(np.dtype([("a", "f4")]), 1))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", "i8", "f8"])
def test_an_import_shares_any_view(cpu, dtype):
    whole = placed((4, 6), dtype)
    for view in (whole, whole.T, whole[::-1, 1::2], whole[2], whole[1:1], whole[1, 1, ...]):
        for source in (view, Legacy(view)):
            array = cpu.from_dlpack(source, copy=False)
            assert_array_equal(array.to_numpy(), np.atleast_1d(view), strict=True)
    cpu.from_dlpack(whole[:, ::5]).fill(whole[0, 0])
    cpu.wait()
    assert not whole[:, ::5].any() and whole[:, 1:5].all()


def test_last_axes_make_the_element(cpu):
    whole = placed((4, 6))
    assert_array_equal(cpu.from_dlpack(whole[:, 3:], um.Float3, copy=False).to_numpy(), whole[:, 3:])
    with pytest.raises(BufferError, match="whole elements"):
        cpu.from_dlpack(whole[:, ::2], um.Float3, copy=False)
    assert_array_equal(cpu.from_dlpack(whole[:, ::2], um.Float3, copy=True).to_numpy(), whole[:, ::2])
    for element in (um.Float4, um.Int):
        with pytest.raises(TypeError, match="`source`"):
            cpu.from_dlpack(whole, element)
    for source in (np.zeros(2, "c8"), [1.0]):
        with pytest.raises(TypeError, match="`source`"):
            cpu.from_dlpack(source)


def test_a_write_is_never_lost_in_silence(cpu):
    frozen = placed(4)
    frozen.flags.writeable = False
    with pytest.warns(RuntimeWarning, match="page's end"):
        copied = cpu.from_dlpack(placed(4, gap=0))
    for array in (cpu.from_dlpack(frozen), copied):
        assert list(array) == [0, 1, 2, 3] and not np.from_dlpack(array[1:]).flags.writeable
        with pytest.raises(um.InvalidError, match="read-only"):
            array.fill(1)


def test_an_import_lives_as_long_as_the_work_on_it(cpu):
    source, target, gate = placed(1000), cpu.array(um.Float, 1000), cpu.create_event()
    alive, blocker = weakref.ref(source), cpu.create_stream()
    blocker.callback(lambda: [time.sleep(0.001) for _ in iter(gate.value, 1)])
    target.copy_from(cpu.from_dlpack(source), stream=blocker)
    del source
    gc.collect()
    try:
        assert alive() is not None
    finally:
        gate.signal(1)
    assert target[999] == 999
    for _ in range(10_000):
        cpu.wait()
        if alive() is None:
            break
        time.sleep(0.001)
    assert alive() is None


@pytest.mark.parametrize("gap", [2048, 0])
def test_a_loan_brings_results_back(device, gap):
    whole = placed((4, 6), gap=gap)
    with device.with_slice(whole[0]) as row, device.with_slice_mut(whole[1:].T) as grid:
        grid[:, 0].copy_from(row)
        with pytest.raises(um.InvalidError, match="read-only"):
            row.fill(0)
    with device.with_slice_mut(whole[3]) as last:
        last.fill(7)
    assert_array_equal(whole[[1, 3]], [whole[0], [7] * 6])
    with pytest.raises(um.InvalidError, match="gone back"):
        last.to_numpy()


def test_a_native_handle_is_an_address_on_cpu(cpu):
    buffer = cpu.buffer_from([1, 2, 3])
    found = buffer[2:].native_handle()
    assert ctypes.c_int32.from_address(found.handle + found.offset).value == 3
    assert cpu.native_handle() is None and cpu.default_stream().native_handle() is None


def test_pytorch_shares_both_ways(cpu):
    torch = pytest.importorskip("torch")
    array = cpu.array(um.Float, (2, 3))
    tensor = torch.from_dlpack(array)
    tensor += 2
    assert tensor.is_contiguous() and array[1, 2] == 2
    theirs = torch.from_numpy(placed((2, 3))).T
    cpu.from_dlpack(theirs)[0].fill(9)
    cpu.wait()
    assert theirs.tolist() == [[9, 9], [1, 4], [2, 5]]
    with pytest.raises(TypeError, match="16 bits"):
        cpu.from_dlpack(torch.zeros(2, dtype=torch.bfloat16))


FREED_WITHOUT_THE_GIL = """
import ctypes

import umbel as um

api, pointer, used = ctypes.pythonapi, ctypes.c_void_p, b"used_dltensor_versioned"
api.PyCapsule_GetPointer.restype = pointer
capsule = ctypes.py_object(um.Device("cpu").buffer(um.Float, 4).__dlpack__(max_version=(1, 0)))
tensor = api.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
api.PyCapsule_SetName(capsule, used)
# A call through this type releases the GIL.
deleter = ctypes.CFUNCTYPE(None, pointer)(pointer.from_address(tensor + 16).value)
waiting = [tensor]


def free():
    while waiting:
        deleter(waiting.pop())


@um.kernel
def kernel():
    free()


um.SavedKernel(kernel)
assert not waiting
"""


def test_a_consumer_may_free_an_export_without_the_gil_inside_a_call_of_umbels(tmp_path):
    """PyTorch does so when it collects a tensor. Python's debugging allocator notices a free without the GIL."""
    (tmp_path / "script.py").write_text(FREED_WITHOUT_THE_GIL)
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONMALLOC": "debug", "PYTHONPATH": path}
    subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, check=True)
