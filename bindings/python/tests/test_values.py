"""Types, literals, callables and the rest of the language, on a device."""

from __future__ import annotations

import collections
import dataclasses
import math

import numpy as np
import pytest
import umbel as um
from umbel import Buffer, Double, Float, Float3, Int, Mut, UInt


def run(device, kernel, size, *arguments):
    device.compile(kernel).dispatch(size, *arguments)
    return arguments[-1]


def each(device, function, values, result=None):
    """`function` of each of these values."""
    values = np.asarray(values)
    out = np.zeros(len(values), um.dtype_of(result or np.dtype((values.dtype, values.shape[1:]))))
    given, made = np.dtype((values.dtype, values.shape[1:])), result or np.dtype((values.dtype, values.shape[1:]))
    traced = um.callable(function)

    def body(inputs, outputs):
        i = um.dispatch_id().x
        outputs[i] = traced(inputs[i])

    body.__annotations__ = {"inputs": Buffer[given], "outputs": Buffer[made]}
    return run(device, um.kernel(body), len(values), values, out)


def test_floor_division_and_remainder(device):
    assert each(device, lambda n: (n // 2, n % 2), np.int32([-7]), um.Int2).tolist() == [[-4, 1]]
    assert each(device, lambda n: (Int(-7) // 2, Int(-7) % 2), np.int32([0]), um.Int2).tolist() == [[-4, 1]]
    assert each(device, lambda x: x // 0.1, np.float64([1.0, -1.0])).tolist() == [1.0 // 0.1, -1.0 // 0.1]


def test_a_literal_has_the_precision_of_what_it_meets(device):
    def through_variables(x):
        step = 0.1 if x > 0 else 0.3
        total = 0
        for k in range(3):
            total += step * k
        return x * 0.1 + total + [0.7, 0.9][Int(x) % 2]

    expected = [x * 0.1 + ((0.1 if x > 0 else 0.3) * 3) + [0.7, 0.9][int(x) % 2] for x in (1.0, -2.0)]
    np.testing.assert_allclose(each(device, through_variables, np.float64([1, -2])), expected, rtol=1e-15)


def test_a_sum_that_starts_at_zero_is_never_truncated(device):
    @um.kernel
    def total(values: Buffer[Float], out: Buffer[Float]):
        s = t = 0
        for j in range(len(values)):
            t += s + j
            s += values[j]
        out[0], out[1] = s, t

    assert run(device, total, 1, np.float32([0.25, 0.5, 0.5]), np.zeros(2, np.float32)).tolist() == [1.25, 4.0]


def test_a_sum_of_bytes_does_not_wrap(device):
    def sums(pair):
        total, last = 0, 0
        for k in range(2):
            total += pair[k]
            last = pair[k] if k == 0 else total
        return total / 2, last + 0.5

    assert each(device, sums, np.uint8([[200, 210]]), um.Float2).tolist() == [[205, 410.5]]


def test_signed_and_unsigned_compare_by_value(device):
    def compare(pair):
        signed, unsigned = pair.x, UInt(pair.y)
        return [signed < unsigned, signed >= unsigned, unsigned < signed, signed == unsigned, unsigned != signed]

    pairs = [(-1, -1), (-1, 0), (3, 3), (4, 3), (3, -1)]
    expected = [[s < u, s >= u, u < s, s == u, u != s] for s, u in ((s, u % 2**32) for s, u in pairs)]
    assert each(device, compare, np.int32(pairs), um.FixedArray[bool, 5]).tolist() == expected


def test_a_named_tuple_leaves_a_branch(device):
    Pair = collections.namedtuple("Pair", "low high")
    assert each(device, lambda x: (Pair(x, 1) if x < 1 else Pair(1, x)).high, np.float32([0, 5])).tolist() == [1, 5]


def test_wide_integer_literals(device):
    def fnv(word):
        h = 0
        for k in range(4):
            h = (h ^ word >> 8 * k & 0xFF) * 0x100000001B3 + 0xCBF29CE484222325
        return h

    expected = 0
    for k in range(4):
        expected = ((expected ^ 0x12345678 >> 8 * k & 0xFF) * 0x100000001B3 + 0xCBF29CE484222325) % 2**64
    assert each(device, fnv, np.uint64([0x12345678])).tolist() == [expected]


def test_a_negative_offset_of_an_unsigned_index(device):
    def neighbours(i):
        return sum(i + offset for offset in (-1, 0, 2))

    assert each(device, neighbours, np.uint32([5])).tolist() == [16]


def test_swizzles_and_components(device):
    def change(v):
        w = v
        w.zx *= 2
        w[Int(v.x)] = -1
        w.y += v[2]
        x, y, z = w
        return um.float3(w.xy, v.x + x + y + z)

    assert each(device, change, np.float32([[1, 2, 3]])).tolist() == [[2, 2, 11]]


def test_matrices_hold_columns(device):
    matrix, vector = np.array([[1, 2, 0], [0, 1, 3]], np.float32), np.float32([[1, 10, 100]])
    result = each(device, lambda v: um.Float2x3.from_rows(*matrix) @ v, vector, um.Float2)
    assert result.tolist() == [(matrix @ vector[0]).tolist()]
    system = np.random.default_rng(1).random((1, 6, 6)).astype(np.float32) + 3 * np.eye(6, dtype=np.float32)
    inverse = each(device, lambda m: um.Matrix[Float, 6, 6](m).inverse(), system)
    np.testing.assert_allclose(inverse[0], np.linalg.inv(system[0]), atol=1e-5)


@um.struct
class Counter:
    steps: UInt
    history: um.FixedArray[Float, 3]
    scale: Float = 2

    @um.callable
    def push(self: Mut[Counter], x: Float) -> UInt:
        self.history[self.steps % 3] = x * self.scale
        self.steps += 1
        return self.steps

    @property
    def total(self):
        return sum(self.history)


def test_methods_change_variables_and_elements(device):
    @um.kernel
    def count(counters: Buffer[Counter]):
        own = Counter()
        for k in range(4):
            own.push(k)
        copy = own
        copy.push(100)
        counters[0] = own
        counters[1].push(own.total)
        counters[1].push(own.push(0) + own.steps)

    counters = np.stack([Counter(), Counter(scale=1)])
    run(device, count, 1, counters)
    assert counters["steps"].tolist() == [4, 2]
    assert counters["history"].tolist() == [[6, 2, 4], [12, 10, 0]]


def test_a_parameter_is_a_copy_unless_it_is_mut(device):
    @um.callable
    def halve(x):
        x /= 2
        return x

    @um.callable
    def exchange(a: Mut[Float], b: Mut[Float]):
        a, b = b, a

    @um.callable
    def clear(row: Mut[um.FixedArray[Float, 2]], at):
        row[at] = 0

    def use(v):
        x, row, w = v.x, [v.y, v.z], v
        half = halve(x)
        exchange(w.x, b=w.z)
        if x > 0:
            clear(row, Int(x) % 2)
        return um.float3(x + half, w.x * 10 + w.z, row[0] * 10 + row[1])

    assert each(device, use, np.float32([[1, 2, 3]])).tolist() == [[1.5, 31, 20]]


def test_a_generic_callable_takes_each_type(device):
    @um.callable
    def triple(x):
        total = 0
        for _ in range(3):
            total += x
        return total

    assert each(device, lambda n: triple(n * 0.5) + triple(n) + triple(um.float2(n)).y, np.int32([1]), Float) == 7.5


def test_a_read_is_a_snapshot(device):
    def plain_swap(values):
        first = values[0]
        values[0] = values[1]
        values[1] = first

    @um.kernel
    def swap(values: Buffer[Int]):
        plain_swap(values)
        values[2], values[3] = values[3], values[2]

    assert run(device, swap, 1, np.int32([1, 2, 3, 4])).tolist() == [2, 1, 4, 3]


def test_host_objects_shape_a_kernel(device):
    @dataclasses.dataclass
    class Scale:
        factor: float

        @um.callable
        def apply(self, x):
            return x * self.factor if self.factor != 1 else x

    class Floor(Scale):
        __least = 5

        @um.callable
        def apply(self, x):
            return max(super().apply(x), self.__least)

    layers = [Scale(2), Floor(3), Scale(1)]
    registry = um.Registry(layers)

    def through(x):
        chosen = registry.call(UInt(x), lambda layer: layer.apply(x))
        for layer in layers:
            x = layer.apply(x)
        return x * 100 + chosen

    assert each(device, through, np.float32([0, 1, 2])).tolist() == [500, 605, 1202]
    with pytest.raises(um.Fault, match="no object has tag 3 in a registry of 3"):
        each(device, through, np.float32([3]))


@um.enum(tag=um.UByte)
class Event:
    Idle = 0

    class Key:
        code: um.UShort
        is_down: bool

    class Time:
        seconds: Double

    Stop = 9


def test_enums(device, capsys):
    @um.kernel
    def react(events: Buffer[Event]):
        i = um.dispatch_id().x
        match event := events[i]:
            case Event.Key(code, True) if code > 9:
                event = Event.Time(Double(code) / 8)
            case Event.Time(seconds=seconds):
                event = Event.Key(um.UShort(seconds), is_down=seconds > 1)
            case Event.Idle | Event.Stop:
                event = Event.Stop if event == Event.Idle else Event.from_tag(0)
        events[i] = event
        if i == 0:
            print(event)

    before = [Event.Key(10, True), Event.Key(10, False), Event.Time(2.5), Event.Idle(), Event.Stop()]
    after = [Event.Time(1.25), Event.Key(10, False), Event.Key(2, True), Event.Stop(), Event.Idle()]
    events = run(device, react, 5, np.stack(before))
    assert events.tobytes() == b"".join(np.array(event).tobytes() for event in after)
    assert capsys.readouterr().out == "Time(seconds=1.25)\n"


def test_a_query_of_the_users(device):
    @um.callable
    def count_down(left):
        left[0] -= 1
        return left[0] > 0

    def sum_of_divisors(n):
        left, total = um.local(UInt, 1), 0
        left[0] = n + 1
        for divisor in um.Query(left, count_down, lambda left: (n % left[0] == 0, left[0])):
            total += divisor
        return total

    assert each(device, sum_of_divisors, np.uint32([6, 7, 12])).tolist() == [12, 8, 28]


def test_derivatives(device):
    def cube_root(x):
        y = 1.0
        for _ in range(30):
            y -= (y**3 - x) / (3 * y * y)
        return y

    root = um.callable(cube_root)

    def slopes(x):
        by_rule = um.gradient(lambda x: um.with_jvp(root, lambda _, y, dx: dx / (3 * y * y), x), x)
        (_, mixed), _ = um.hessian(lambda p: p[0] ** 2 * p[1], (x, x))
        return um.double4(um.gradient(root, x), by_rule, mixed, um.vjp(lambda x: um.detach(x) * x, x, 2)[1])

    np.testing.assert_allclose(
        each(device, slopes, np.float64([8]), um.Double4)[0], [1 / 12, 1 / 12, 16, 16], rtol=1e-9
    )


def test_functions_as_arguments_of_builtins(device):
    matrix = np.float32([[[4, 0], [0, 9]]])
    np.testing.assert_allclose(
        each(device, lambda m: m.map_eigenvalues(math.sqrt), matrix)[0], [[2, 0], [0, 3]], atol=1e-6
    )
    running = each(device, lambda x: um.warp_prefix(x, -1, max), np.int32([3, 1, 4]))
    assert running.tolist() in ([-1, 3, 3], [-1, -1, -1])


def test_printing(device, capsys):
    @um.kernel
    def show(x: Float, v: Float3, counter: Counter):
        print("{braces}", x, x > 1, f"{x:+08.2f}|{Int(x) * 255:#x}|{v:.1f}", sep=";", end="!\n")
        print(counter.steps, counter)

    device.compile(show).dispatch(1, 2, (1, 2, 3), Counter(7))
    device.wait()
    assert capsys.readouterr().out == (
        "{braces};2.0;True;+0002.00|0x1fe|[1.0, 2.0, 3.0]!\n7 Counter(steps=7, history=[0.0, 0.0, 0.0], scale=2.0)\n"
    )


def test_assert_and_raise_stop_a_thread(device):
    def checked(n):
        assert n != 1
        assert n != 2, f"it is {n}"
        if n == 3:
            raise ValueError(f"{n} is too much")
        return n

    assert each(device, checked, np.int32([0])) == 0
    for n, message in enumerate(["assertion failed: n != 1", "it is 2", "ValueError: 3 is too much"], 1):
        with pytest.raises(um.Fault, match=message):
            each(device, checked, np.int32([n]))


def test_constants_on_the_host():
    counter = Counter(3, [1, 2, 3]).replace(scale=0.5)
    assert (int(counter.steps), float(counter.history[-1]), float(counter.total)) == (3, 3, 6)
    assert np.array(um.float3(1, 2, 3) * 2).tolist() == [2, 4, 6]
    assert um.dtype_of(um.Hit).itemsize == 28
    with pytest.raises(TypeError, match="replace"):
        counter.steps = 4
