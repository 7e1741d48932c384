import traceback

import numpy as np
import pytest
import umbel as um
from umbel.algorithms import (
    Compact,
    HashGrid,
    Histogram,
    Operator,
    Reduce,
    Rng,
    Scan,
    Sort,
    SortByKey,
    philox,
    scrambled_sobol,
    sobol,
)


@um.struct
class Map:
    """`x -> scale * x + shift`, with padding between the two."""

    scale: um.UShort
    shift: um.ULong


@um.callable
def then(first: Map, second: Map) -> Map:
    return Map(first.scale * second.scale, (first.shift * um.ULong(second.scale) + second.shift) % 65536)


def maps(count):
    values = np.zeros(count, um.dtype_of(Map))
    values["scale"], values["shift"] = np.random.default_rng(1).integers(0, 65536, (2, count)) | 1
    return values


def test_an_operator_on_structs_keeps_its_operands_in_order(device):
    values, expected = maps(20_000), [(1, 0)]
    for scale, shift in values.tolist():
        expected.append((expected[-1][0] * scale % 65536, (expected[-1][1] * scale + shift) % 65536))
    compose, buffer = Operator(Map, Map(1, 0), then), device.buffer_from(values, Map)
    assert Reduce(device, compose).run(buffer).tolist() == expected[-1]
    Scan(device, compose).exclusive(buffer, buffer)
    assert buffer.to_numpy().tolist() == expected[:-1]


def test_an_operator_may_branch_and_loop(device):
    def gcd(a, b):
        while b != 0:
            a, b = b, a % b
        return a

    def larger(a, b):
        best = 0
        for value in (a, b):
            if value > best:  # noqa: PLR1730
                best = value
        return best

    assert Reduce(device, Operator(um.UInt, 0, gcd).commutative()).run([84, 126, 210] * 50) == 42
    assert Reduce(device, Operator(um.Float, 0, larger)).run([0.25, 1.5, 0.5]) == 1.5


def test_the_usual_operators(device):
    values = np.random.default_rng(2).integers(-99, 99, (1000, 3), np.int32)
    np.testing.assert_array_equal(Reduce(device, Operator.sum(um.Int3)).run(values), values.sum(0))
    assert Reduce(device, Operator.min(np.int32)).run(values[:, 0]) == values[:, 0].min()
    assert Reduce(device, Operator.max(float)).run([]) == -np.inf
    output = device.buffer(um.UInt, 4)
    Scan(device, Operator.product(um.UInt)).on(device.create_stream()).inclusive([1, 2, 3, 4], output)
    assert output.to_numpy().tolist() == [1, 2, 6, 24]


def test_sorts(device):
    keys = np.random.default_rng(3).normal(size=5000).astype(np.float32)
    buffer = device.buffer_from(keys)
    Sort(device, um.Float).run(buffer)
    np.testing.assert_array_equal(buffer.to_numpy(), np.sort(keys))
    keys, values = maps(5000)["scale"], maps(5000)
    buffer = device.buffer_from(values, Map)
    SortByKey(device, um.UShort, Map).with_bits(5).run(device.buffer_from(keys), buffer)
    np.testing.assert_array_equal(buffer.to_numpy(), values[np.argsort(keys % 32, kind="stable")])


def test_compaction_reads_a_buffer_that_it_captures(device):
    values, least, output = maps(3000), device.buffer(um.UShort, 1), device.buffer(Map, 3000)
    compact = Compact(device, Map, lambda map, index: least[0] <= map.scale and index % 3 != 0)
    for limit in [0, 40_000]:
        least.fill(limit)
        count = compact.run(values, output)
        expected = values[(values["scale"] >= limit) & (np.arange(3000) % 3 != 0)]
        np.testing.assert_array_equal(output.to_numpy()[:count], expected)
    with pytest.raises(ValueError, match="the output holds 5"):
        compact.run(values, output[:5])


def test_histograms(device):
    values, bins = maps(3000), device.buffer(um.UInt, 7)
    Histogram(device, Map, lambda map, bins: um.UInt(map.scale) % bins).run(values, bins)
    np.testing.assert_array_equal(bins.to_numpy(), np.bincount(values["scale"] % 7))
    values = np.random.default_rng(4).normal(size=3000).astype(np.float32)
    Histogram.even(device, um.Float, -1, 2).run(values, bins)
    np.testing.assert_array_equal(bins.to_numpy(), np.histogram(values, 7, (-1, 2))[0])


def test_mistakes_name_their_cause(device):
    def broken(a, b):
        return a.no_such_field

    with pytest.raises(AttributeError, match="no_such_field") as caught:
        Reduce(device, Operator(Map, Map(), broken))
    assert "return a.no_such_field" in "".join(traceback.format_tb(caught.tb))
    with pytest.raises(TypeError, match="expected a `Bool`"):
        Compact(device, um.Float, lambda x, _: x)
    with pytest.raises(TypeError, match="expected a function"):
        Operator(um.Float, 0, "max")
    with pytest.raises(TypeError, match="Float3"):
        Operator.min(um.Float3)
    with pytest.raises(TypeError, match="Map"):
        Operator.sum(Map)
    sort = Sort(device, um.Float)
    with pytest.raises(TypeError, match="`keys` must hold Float, not Int"):
        sort.run(device.buffer(um.Int, 3))
    with pytest.raises(TypeError, match="unsigned"):
        sort.with_bits(3)


def test_a_generator_walks_the_blocks_of_philox(device):
    @um.callable
    def draw(rng: Rng):
        return rng.bits()

    @um.kernel
    def walk(out: um.Array2[um.UInt4], floats: um.Buffer[um.Float4]):
        i = um.dispatch_id().x
        rng = Rng(7 + (9 << 32), i)
        for _ in range(i):
            rng.uniform()
        if i == 2:
            rng.skip(10)
        out[i, 0] = draw(rng)
        out[i, 1] = philox(um.UInt4(i + (10 if i == 2 else 0), 0, i, 0), um.UInt2(7, 9))
        out[i, 2] = philox(um.UInt4(0), um.UInt2(0))
        floats[i] = um.Float4(sobol(i, 0), scrambled_sobol(i, 1).x, rng.normal(), um.Float(rng.below(3)))

    out, floats = np.zeros((256, 3, 4), np.uint32), np.zeros((256, 4), np.float32)
    walk.dispatch(256, out, floats, stream=device.default_stream())
    np.testing.assert_array_equal(out[:, 0], out[:, 1])
    assert out[0, 2].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert floats[:4, 0].tolist() == [0, 0.5, 0.25, 0.75] and sorted(np.int32(256 * floats[:, 1])) == list(range(256))
    assert abs(floats[:, 2].std() - 1) < 0.2 and set(floats[:, 3]) == {0, 1, 2}


@pytest.mark.parametrize("scalar, vector", [(um.Float, um.Float3), (um.Double, um.Double3)])
def test_a_kernel_loops_over_neighbours_and_sees_each_build(device, scalar, vector):
    grid = HashGrid(device, 300, 0.2, precision=scalar)

    @um.kernel
    def gather(points: um.Buffer[vector], sums: um.Buffer[vector]):
        i = um.dispatch_id().x
        for other in grid.neighbours(points[i]):
            if other.index % 2 == 0:
                continue
            sums[i] += other.offset + grid.positions()[other.slot]

    for seed in range(2):
        points = np.random.default_rng(seed).random((300, 3), um.dtype_of(scalar))
        sums, offsets = np.zeros_like(points), points - points[:, None]
        grid.build(points)
        gather.dispatch(300, points, sums, stream=device.default_stream())
        counted = (np.linalg.norm(offsets, axis=2) <= 0.2) & (np.arange(300) % 2 == 1)
        np.testing.assert_allclose(sums, ((offsets + points) * counted[..., None]).sum(1), atol=1e-4)
    points[5] = np.nan
    with pytest.raises(ValueError, match="point 5"):
        grid.build(points)
