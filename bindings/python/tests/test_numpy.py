"""NumPy arrays as arguments, against what NumPy itself does with them."""

import _thread
import mmap
import threading

import numpy as np
import pytest
import umbel as um
from umbel import Array2, Buffer, Float, Float3, UInt


@um.struct
class Particle:
    is_alive: um.Bool
    position: Float3


@um.kernel
def add_row(source: Buffer[Float], target: Buffer[Float]):
    i = um.dispatch_id().x
    target[i] += 100 * source[i] + Float(i)


@um.kernel
def add_grid(source: Array2[Float], target: Array2[Float]):
    at = um.dispatch_id().xy
    target[at] += 100 * source[at] + Float(at.x * um.dispatch_size().y + at.y)


@um.kernel
def chain(first: Buffer[Float], second: Buffer[Float]):
    first[1] = 7
    second[1] = second[0] + 1


@pytest.fixture
def on(device):
    return {"stream": device.default_stream()}


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


def at_a_pages_end(array):
    pages = np.frombuffer(mmap.mmap(-1, 4096), array.dtype)[-array.size :].reshape(array.shape)
    pages[...] = array
    return pages


# How the whole array is stored, and the view of it.
VIEWS = {
    "whole": (np.copy, lambda a: a),
    "transposed": (np.copy, lambda a: a.T),
    "stepped": (np.copy, lambda a: a[::2, 1::3]),
    "reversed": (np.copy, lambda a: a[::-1, ::-2]),
    "column": (np.copy, lambda a: a[:, 2:3]),
    "empty": (np.copy, lambda a: a[:0, ::2]),
    "fortran": (np.asfortranarray, lambda a: a),
    "swapped": (lambda a: a.astype(">f4"), lambda a: a[1:]),
    "unaligned": (unaligned, lambda a: a),
    "unaligned and stepped": (unaligned, lambda a: a[:, ::2]),
    "at a page's end": (at_a_pages_end, lambda a: a),
    "stepped at a page's end": (at_a_pages_end, lambda a: a[:, 1::2]),
}


@pytest.mark.parametrize("kernel", [add_row, add_grid])
@pytest.mark.parametrize("form", VIEWS)
def test_a_view_is_read_and_written(on, kernel, form):
    store, view = VIEWS[form]
    source, target, expected = store(numbers(4, 6)), store(-numbers(4, 6)), -numbers(4, 6)
    shape = view(source).shape
    source.flags.writeable = False
    for _ in range(2):
        view(expected)[...] += 100 * view(source) + numbers(*shape)
        kernel.dispatch(shape if kernel is add_grid else view(source).size, view(source), view(target), **on)
        np.testing.assert_array_equal(target, expected)
    # The same view twice is the same memory.
    view(expected)[...] += 100 * view(expected) + numbers(*shape)
    kernel.dispatch(shape if kernel is add_grid else view(source).size, view(target), view(target), **on)
    np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("shape", [(), (6,), (1, 2, 1, 3, 1, 2)])
def test_a_buffer_takes_any_rank(on, shape):
    target = np.zeros(shape, np.float32)
    add_row.dispatch(target.size, np.broadcast_to(np.float32(2), shape), target, **on)
    assert target.ravel().tolist() == [200 + i for i in range(target.size)]


def test_a_broadcast_view_is_only_read(on):
    rows, target = np.broadcast_to(numbers(3), (2, 3)), np.zeros((2, 3), np.float32)
    add_grid.dispatch((2, 3), rows, target, **on)
    assert target.tolist() == [[0, 101, 202], [3, 104, 205]]
    with pytest.raises(TypeError, match="`target` is read-only"):
        add_grid.dispatch((2, 3), target, rows, **on)
    repeated = np.lib.stride_tricks.as_strided(numbers(3), (2, 3), (0, 4))
    for kernel in (add_grid, add_row):
        with pytest.raises(TypeError, match="`target` is broadcast"):
            kernel.dispatch(1, target, repeated, **on)


def test_overlapping_views_are_one_memory(on):
    values = numbers(4)
    chain.dispatch(1, values[:3], values[1:], **on)
    assert values.tolist() == [0, 7, 8, 3]


def test_no_write_is_lost_among_overlapping_views_that_are_copied(on):
    values = numbers(8)
    chain.dispatch(1, values[::2], values[::-1], **on)
    assert values.tolist() == [0, 1, 7, 3, 4, 5, 8, 7]

    @um.kernel
    def both(floats: Buffer[Float], words: Buffer[UInt]):
        floats[0] = 5
        words[1] = 0

    both.dispatch(1, values, values.view(np.uint32), **on)
    assert values[:3].tolist() == [5, 0, 7]


def test_cpu_works_in_place():
    device, values = um.Device("cpu"), np.frombuffer(mmap.mmap(-1, 4096), np.float32)[:24].reshape(4, 6)
    alias = device.from_dlpack(values)

    @um.kernel
    def look(grid: Array2[Float], seen: Array2[Float], out: Buffer[Float]):
        if um.dispatch_id().x == 0:
            grid[0, 0] += 1
        um.barrier()
        out[0] = seen[0, 0].fetch_add(0)

    out = device.buffer(Float, 1)
    for count, view in enumerate([values, values.T, values[::2, ::3]], 1):
        look.dispatch(1, view, alias, out)
        assert out[0] == count


def test_last_axes_make_vectors_and_matrices(on):
    @um.kernel
    def turn(matrices: Buffer[um.Float3x3], points: um.Array1[Float3]):
        i = um.dispatch_id().x
        points[i] = matrices[i] @ points[i]

    matrices = numbers(4, 3, 3)
    for points in (numbers(4, 3), numbers(3, 4).T, numbers(4, 4)[:, :3], numbers(8, 3)[::-2], numbers(4, 3)[:, ::-1]):
        expected = np.einsum("icr,ic->ir", matrices, points)
        turn.dispatch(4, matrices, points, **on)
        np.testing.assert_array_equal(points, expected)
    for wrong in (numbers(12), numbers(4, 2), numbers(2, 2, 3)):
        with pytest.raises(TypeError, match="`points` must have a shape"):
            turn.dispatch(4, matrices, wrong, **on)


@pytest.mark.parametrize(
    "dtype",
    [um.dtype_of(Particle), [("is_alive", "?"), ("position", "3f4")], [("position", ">3f4"), ("is_alive", "?")]],
)
def test_structured_arrays_and_their_fields(on, dtype):
    @um.kernel
    def rise(particles: Buffer[Particle]):
        i = um.dispatch_id().x
        if particles[i].is_alive:
            particles[i].position.y += 1

    @um.kernel
    def cull(positions: um.Array1[Float3], is_alive: um.Array1[um.Bool]):
        i = um.dispatch_id().x
        is_alive[i] = positions[i].y < 1
        positions[i].x = 9

    particles = np.zeros(3, dtype)
    particles["is_alive"] = [True, False, True]
    rise.dispatch(3, particles, **on)
    cull.dispatch(3, particles["position"], particles["is_alive"], **on)
    assert particles["position"].tolist() == [[9, 1, 0], [9, 0, 0], [9, 1, 0]]
    assert particles["is_alive"].tolist() == [False, True, False]
    with pytest.raises(TypeError, match="`particles` must have the dtype"):
        rise.dispatch(3, np.zeros(3, [("is_dead", "?"), ("position", "3f4")]), **on)


def test_any_byte_but_0_is_true(on):
    @um.kernel
    def invert(flags: Buffer[um.Bool]):
        flags[um.dispatch_id().x] = not flags[um.dispatch_id().x]

    flags = np.array([0, 1, 2, 255, 0], np.uint8)
    invert.dispatch(5, flags.view(bool), **on)
    assert flags.tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.complex64, object, "U1", "V4"])
def test_a_wrong_dtype_is_named(on, dtype):
    add_row.dispatch(2, numbers(2), numbers(2), **on)
    with pytest.raises(TypeError, match="kernel `add_row`: `source` must have the dtype float32"):
        add_row.dispatch(2, np.zeros(2, dtype), numbers(2), **on)


def test_a_fault_comes_from_the_dispatch_itself(on):
    with pytest.raises(um.Fault, match="index 2 of `source`"):
        add_row.dispatch(3, numbers(2), numbers(3), **on)
    on["stream"].wait()


def test_a_graph_refuses_the_hosts_memory(device, on):
    add_row.dispatch(2, numbers(2), numbers(2), **on)
    with pytest.raises(um.InvalidError, match="graph"), device.record():
        add_row.dispatch(2, numbers(2), numbers(2), **on)


def test_ctrl_c_ends_an_endless_kernel_and_gives_the_array_back():
    @um.kernel
    def spin(flag: Buffer[UInt]):
        while flag[0].fetch_add(0) == 0:
            pass
        flag[0] += 1

    flag, stream = np.ones(1, np.uint32), um.Device("cpu").default_stream()
    spin.dispatch(1, flag, stream=stream)
    flag[0] = 0
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        spin.dispatch(1, flag, stream=stream)
    flag[0] = 5
    spin.dispatch(1, flag, stream=stream)
    assert flag[0] == 6


def test_another_librarys_tensor_is_used_where_it_lies(device):
    if not device.info().id.startswith(("cpu", "cuda")):
        pytest.skip("only `cpu` and `cuda` share memory")

    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    source, target = device.array_from(numbers(2, 3)), device.array(Float, (3, 2))
    add_grid.dispatch((2, 3), Tensor(source), Tensor(target.T))
    add_row.dispatch(6, Tensor(source), Tensor(target))
    np.testing.assert_array_equal(target, 101 * (numbers(2, 3).T + numbers(3, 2)))
    with pytest.raises(TypeError, match="`source`.*dtype"):
        add_row.dispatch(6, Tensor(device.buffer(UInt, 6)), Tensor(target))
