"""What people write who come from NumPy, Taichi or Warp either works, or says what to write instead."""

import numpy as np
import pytest
import umbel as um
from umbel import Array2, Buffer, Float, Float3, Int, UInt
from umbel.algorithms import Operator, Reduce


def two_names(a, v):
    i, j = um.dispatch_id()
    return i + j


@pytest.mark.parametrize(
    "body, error, advice",
    [
        (lambda a, v: um.tid(), AttributeError, r"dispatch_id\(\)\.x"),
        (lambda a, v: um.vec3(0), AttributeError, "write `Float3`"),
        (lambda a, v: um.mat33(), AttributeError, "write `Float3x3`"),
        (lambda a, v: um.atomic_max(v, 0, 1), AttributeError, r"`a\[i\].fetch_max\(x\)`"),
        (lambda a, v: a[0, 0].atomic_add(1), AttributeError, r"`a\[i\].fetch_add\(x\)`"),
        (lambda a, v: a[0, 0].astype(int), AttributeError, r"x.cast\(Int\)"),
        (lambda a, v: v[0].norm(), AttributeError, r"v.length\(\)"),
        (lambda a, v: v[0].bgr, AttributeError, "write `zyx`"),
        (lambda a, v: v[0].nothing, AttributeError, "has no `nothing`$"),
        (lambda a, v: v[0].max(), TypeError, r"^max\(\) missing"),
        (lambda a, v: um.Float3x3.IDENTITY.T, AttributeError, "transpose"),
        (lambda a, v: um.Float2x2(1, 0, 0, 1), TypeError, "from_rows"),
        (lambda a, v: a.size, AttributeError, r"a.len\(\)"),
        (lambda a, v: v.shape, AttributeError, r"len\(a\)"),
        (lambda a, v: v.to_numpy(), AttributeError, "only the host"),
        (lambda a, v: v[um.dispatch_id()], IndexError, "take its `.x`"),
        (lambda a, v: a[um.dispatch_id()], IndexError, "take its `.xy`"),
        (lambda a, v: a[0][1], IndexError, r"write `a\[i, j\]`"),
        (two_names, ValueError, "take its `.xy`"),
        (lambda a, v: np.array([a[0, 0], 1]), TypeError, "NumPy array cannot hold device values"),
        (lambda a, v: np.add.reduce(v[0]), TypeError, "does not reduce"),
        # Each of these fits a function of floats, and nothing else.
        (lambda a, v: Int(a[0, 0]).clamp(0, len(v) - 1), TypeError, "cannot combine a `Int` with a `UInt`"),
        (lambda a, v: um.Int2(v[0].xy).clamp(0, a.shape), TypeError, "cannot combine a `Int` with a `UInt`"),
        (lambda a, v: len(v).rem_euclid(Int(a[0, 0])), TypeError, "cannot combine a `Int` with a `UInt`"),
    ],
)
def test_in_a_kernel(device, body, error, advice):
    traced = um.callable(body)

    @um.kernel
    def kernel(a: Array2[Float], v: Buffer[Float3]):
        traced(a, v)

    with pytest.raises(error, match=advice):
        device.compile(kernel)


@um.kernel
def square(values: Buffer[Float], out: Buffer[Float]):
    out[0] = values[0] ** 2


@um.kernel
def untyped(values: np.ndarray): ...


def test_on_the_host(device):
    values, out = device.buffer_from([3.0]), device.buffer(Float, 1)
    tape = um.Tape(device)
    tape.watch(values)
    square.record(tape, 1, values, out)
    gradients = tape.backward(out)
    for action, advice in [
        (lambda: square.dispatch(values, out), "first argument .* is the number of threads"),
        (lambda: device.compile(untyped), r"`Buffer\[Float\]` or `Array2\[Float\]`"),
        (lambda: device.array((4, 4), Float), "are the arguments in order"),
        (lambda: device.image_from(um.Format.Rgba8Srgb, np.ones((2, 2, 4))), "scale them to 255"),
        (lambda: gradients[values], "gradients.of"),
        (lambda: um.Optimiser.sgd(values, 0.1).step(gradients), "gradients.of"),
    ]:
        with pytest.raises(TypeError, match=advice):
            action()
    with pytest.raises(TypeError, match="kernel.record"), tape:
        pass


def test_what_has_a_plain_meaning_works(device):
    @um.kernel
    def kernel(a: Array2[Float], v: Buffer[Float3], out: Buffer[Float], kept: Buffer[UInt]):
        found = np.sum(v[0]), np.prod(v[0]), np.min(v[0]), np.max(v[0]), a.len(), len(a), len(a).clamp(0.5, 1.5)
        for at, value in enumerate(found):
            out[at] = value
        kept[0] = kept[0].clamp(len(a), 2**32 - 1)

    out, kept = device.buffer(Float, 7), device.buffer_from([2**24 + 1], UInt)
    kernel.dispatch(1, device.array(Float, (2, 5)), device.buffer_from([(2, 7, 3)], Float3), out, kept)
    assert out.to_numpy().tolist() == [12, 42, 2, 7, 10, 2, 1.5] and kept[0] == 2**24 + 1


def test_a_vector_has_atomics_on_each_component(device):
    @um.kernel
    def scatter(sums: Buffer[Float3], bounds: Buffer[um.Int2], own: Buffer[um.UInt4]):
        i = um.dispatch_id().x
        sums[0].fetch_add((1, i, 0.5))
        sums[1].zx.fetch_sub((1, 2))
        bounds[0].fetch_min((-Int(i), 1))
        bounds[1].fetch_max((-1, Int(i)))
        own[4 + i] = own[i].fetch_add(own[i].wzyx)

    sums, bounds = device.buffer(Float3, 2), device.buffer(um.Int2, 2)
    own = device.buffer_from([(1, 2, 3, 4)] * 8, um.UInt4)
    scatter.dispatch(4, sums, bounds, own)
    assert sums.to_numpy().tolist() == [[4, 6, 2], [-8, 0, -4]]
    assert bounds.to_numpy().tolist() == [[-3, 0], [0, 3]]
    assert own.to_numpy()[3:5].tolist() == [[5] * 4, [1, 2, 3, 4]]


def test_a_variant_has_the_tag_of_its_values():
    @um.enum
    class Cell:
        Air = 0
        Water = 5

    assert Cell.Water.tag() == Cell.Water().tag() == 5


@pytest.mark.parametrize("format, opaque", [("Rgba8Srgb", 255), ("Rgba32Float", 1), ("Rgba16Uint", 1)])
def test_a_picture_of_three_channels_is_opaque(device, format, opaque):
    pixels = np.arange(24, dtype=um.Format[format].dtype.base).reshape(2, 4, 3)
    stored = device.image_from(um.Format[format], pixels).to_numpy()
    assert (stored[..., :3] == pixels).all() and (stored[..., 3] == opaque).all()


def test_a_library_reads_an_array_of_any_shape(device):
    values = np.arange(12, dtype=np.int32).reshape(3, 4)
    array, total = device.array_from(values), Reduce(device, Operator.sum(Int))
    assert (total.run(array), total.run(array[:, ::2])) == (values.sum(), values[:, ::2].sum())
