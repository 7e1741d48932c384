"""A captured value that changes never gives a stale result, and nothing else makes a kernel be traced again."""

import argparse
import array
import collections
import dataclasses
import enum
import functools
import operator
import sys
import types
import warnings
import weakref

import numpy as np
import pytest
import umbel as um
from umbel import Buffer, Float
from umbel._launch import kernels, watching

pytestmark = pytest.mark.filterwarnings("error")

GAIN = 1.0
KIND = um.Float
DEVICE = um.Device("reference")


@pytest.fixture
def counts(monkeypatch):
    """How often kernels are traced and compiled."""
    counts = collections.Counter()
    trace, compile = kernels.trace_kernel, um._native.Shader
    monkeypatch.setattr(kernels, "trace_kernel", lambda *all: counts.update(["traced"]) or trace(*all))
    monkeypatch.setattr(um._native, "Shader", lambda *all: counts.update(["compiled"]) or compile(*all))
    return counts


def result(kernel, *more):
    out = DEVICE.buffer(Float, 1)
    kernel.dispatch(1, out, *more)
    return out[0]


def kernel_of(read):
    @um.kernel
    def write(out: Buffer[Float]):
        out[0] = read()

    return write


class Plain:
    shared = 1.0

    def __init__(self, **attributes):
        vars(self).update(attributes)

    @property
    def doubled(self):
        return 2 * self.x

    @functools.cached_property
    def cached(self):
        return [1.0]

    @classmethod
    def of_class(cls):
        return cls.shared

    def get(self):
        return self.x

    def __call__(self):
        return self.x

    def __getitem__(self, key):
        return self.x


class Derived(Plain):
    def get(self):
        return super().get() + 1


class Forwarding:
    def __init__(self):
        self.table = {"x": 1.0}

    def __getattr__(self, name):
        return self.table[name]


@dataclasses.dataclass(slots=True)
class Slotted:
    x: float = 1.0


class Mode(enum.Enum):
    SLOW, FAST = 1, 2


def same(value):
    return value


def set_x(it):
    it.x = 2.0


def setter(key, value=2.0):
    return lambda it: operator.setitem(it, key, value)


def matched(it):
    match it:
        case Slotted(x):
            return x


def guarded(it):
    try:
        return it.y
    except AttributeError:
        return 1.0


def cyclic():
    it = Plain(x=1.0)
    it.next = it
    return it


def default_of(x=1.0, *, y=1.0):
    return x + y


# What is captured, how it is read, and a change to it.
CHANGES = {
    "attribute": (lambda: Plain(x=1.0), lambda it: it.x, set_x),
    "escaped attribute": (lambda: Plain(x=1.0), lambda it: same(it).x, set_x),
    "nested": (lambda: Plain(a=[{"b": Plain(x=1.0)}]), lambda it: it.a[0]["b"].x, lambda it: set_x(it.a[0]["b"])),
    "cycle": (cyclic, lambda it: same(it).next.next.x, set_x),
    "property": (lambda: Plain(x=1.0), lambda it: it.doubled, set_x),
    "cached property": (Plain, lambda it: it.cached[0], lambda it: setter(0)(it.cached)),
    "method": (lambda: Plain(x=1.0), lambda it: it.get(), set_x),
    "bound method": (lambda: Plain(x=1.0).get, lambda it: it(), lambda it: set_x(it.__self__)),
    "replaced method": (lambda: Plain(x=1.0), lambda it: it.get(), lambda it: setattr(it, "get", lambda: 2.0)),
    "super": (lambda: Derived(x=1.0), lambda it: it.get(), set_x),
    "changed class": (lambda: Plain(x=1.0), lambda it: it.get(), lambda it: setattr(it, "__class__", Derived)),
    "call": (lambda: Plain(x=1.0), lambda it: it(), set_x),
    "subscript": (lambda: Plain(x=1.0), lambda it: it[3], set_x),
    "class attribute": (
        lambda: type("A", (Plain,), {})(),
        lambda it: it.shared,
        lambda it: setattr(type(it), "shared", 2),
    ),
    "class method": (lambda: type("A", (Plain,), {}), lambda it: it.of_class(), lambda it: setattr(it, "shared", 2)),
    "new instance": (lambda: type("A", (Plain,), {}), lambda it: it().shared, lambda it: setattr(it, "shared", 2)),
    "shadowed": (Plain, lambda it: it.shared, lambda it: setattr(it, "shared", 2.0)),
    "__getattr__": (Forwarding, lambda it: it.x, lambda it: setter("x")(it.table)),
    "slots": (Slotted, lambda it: same(it).x, set_x),
    "pattern": (Slotted, matched, set_x),
    "astuple": (Slotted, lambda it: dataclasses.astuple(it)[0], set_x),
    "equality": (Slotted, lambda it: float(it == Slotted()), set_x),
    "getattr": (lambda: Plain(x=1.0), lambda it: getattr(it, chr(120)), set_x),
    "attrgetter": (lambda: (Plain(x=1.0), operator.attrgetter("x")), lambda it: it[1](it[0]), lambda it: set_x(it[0])),
    "hidden by the instance": (
        lambda: type("A", (Plain,), {"shared": 1.0})(shared=5.0),
        lambda it: type(it).shared,
        lambda it: setattr(type(it), "shared", 2.0),
    ),
    "absent": (Plain, lambda it: getattr(it, "x", 1.0), set_x),
    "caught": (Plain, guarded, lambda it: setattr(it, "y", 2.0)),
    "namespace": (lambda: types.SimpleNamespace(x=1.0), lambda it: it.x, set_x),
    "argparse": (lambda: argparse.Namespace(x=1.0), lambda it: same(it).x, set_x),
    "module": (lambda: types.ModuleType("mine"), lambda it: vars(it).get("x", 1.0), set_x),
    "list": (lambda: [1.0, [3.0]], lambda it: sum(same(it)[1]), lambda it: it[1].append(2.0)),
    "last": (lambda: [1.0], lambda it: it[-1], lambda it: it.append(2.0)),
    "dict": (lambda: {"a": 1.0}, lambda it: sum(it.values()), setter("b")),
    "get": (dict, lambda it: it.get("a", 1.0), setter("a")),
    "bound get": (lambda: {"a": 1.0}.get, lambda it: it("a"), lambda it: setter("a")(it.__self__)),
    "chain map": (lambda: collections.ChainMap({"a": 1.0}), lambda it: it["a"], setter("a")),
    "set": (lambda: {1}, lambda it: len(it), lambda it: it.add(2)),
    "deque": (lambda: collections.deque([1.0]), lambda it: it[0], lambda it: it.appendleft(2.0)),
    "named tuple": (lambda: collections.namedtuple("N", "a")([1.0]), lambda it: it.a[0], lambda it: setter(0)(it.a)),
    "bytearray": (lambda: bytearray(2), lambda it: it[1], setter(1, 2)),
    "array": (lambda: array.array("f", [1]), lambda it: it[0], setter(0)),
    "numpy": (lambda: np.ones((2, 2)), lambda it: it[1, 0], setter((1, 0))),
    "numpy view": (lambda: np.ones((2, 4))[:, ::2], lambda it: it.sum(), setter((1, 1))),
    "numpy shape": (lambda: np.ones((1, 2)), lambda it: it.shape[0], lambda it: it.resize(2, 1, refcheck=False)),
    "numpy record": (lambda: np.ones(1, [("a", "f4")])[0], lambda it: it["a"], setter("a")),
    "numpy objects": (lambda: np.array([Plain(x=1.0)]), lambda it: it[0].x, lambda it: set_x(it[0])),
    "sign of zero": (lambda: [0.0], lambda it: 1 / Float(it[0]), setter(0, -0.0)),
    "numpy's zero": (lambda: [np.float32(0)], lambda it: 1 / Float(it[0]), setter(0, np.float32(-0.0))),
    "1 and 1.0": (lambda: [1], lambda it: float(isinstance(it[0], int)), setter(0, 1.0)),
    "1 and True": (lambda: [1], lambda it: float(it[0] is True), setter(0, True)),
    "string": (lambda: ["a"], lambda it: ord(it[0]), setter(0, "b")),
    "enum": (lambda: [Mode.SLOW], lambda it: it[0].value, setter(0, Mode.FAST)),
    "sentinel": (lambda: [object()] * 2, lambda it: float(it[0] is it[1]), setter(0, object())),
    "constant": (lambda: [um.Float2(1, 1)], lambda it: it[0].y, setter(0, um.Float2(1, 2))),
    "buffer": (lambda: [DEVICE.buffer(Float, 1)], lambda it: it[0][0], setter(0, DEVICE.buffer_from([2.0]))),
    "partial": (lambda: functools.partial(default_of, x=1.0), lambda it: it(), lambda it: setter("x")(it.keywords)),
    "lru_cache": (lambda: functools.cache(lambda: Plain(x=1.0)), lambda it: it().x, lambda it: set_x(it())),
    "weak reference": (lambda: (it := Plain(x=1.0), weakref.ref(it)), lambda it: it[1]().x, lambda it: set_x(it[0])),
    "defaults": (lambda: lambda x=1.0: x, lambda it: it(), lambda it: setattr(it, "__defaults__", (2.0,))),
    "code": (lambda: lambda: 1.0, lambda it: it(), lambda it: setattr(it, "__code__", (lambda: 2.0).__code__)),
    "registry": (lambda: um.Registry([Plain(x=1.0)]), lambda it: it[0].x, lambda it: set_x(it[0])),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen(name, counts):
    make, read, change = CHANGES[name]
    captured = make()
    kernel = kernel_of(lambda: read(captured))
    before = [result(kernel), result(kernel)]
    assert counts["traced"] == 1
    change(captured)
    after = result(kernel)
    assert after != before[0] == before[1] and after == result(kernel_of(lambda: read(captured)))


@pytest.mark.parametrize("name", [name for name in CHANGES if CHANGES[name][1].__name__ == "<lambda>"])
def test_a_change_is_seen_where_the_bytecode_shows_the_use(name, counts):
    """The same reads, of a `self` that does not escape."""
    make, read, change = CHANGES[name]
    captured = make()
    kernel = kernel_of(types.MethodType(read, captured))
    before = [result(kernel), result(kernel)]
    assert counts["traced"] == 1
    change(captured)
    assert result(kernel) != before[0] == before[1]


@um.struct
class Inner:
    x: Float

    @um.callable
    def gained(self):
        return self.x * GAIN


@um.struct
class Outer:
    inner: Inner


@um.callable
def gain():
    return GAIN


def test_globals_are_watched_wherever_they_are_read(monkeypatch):
    captured = DEVICE.buffer_from([Outer(Inner(1.0))])

    @um.kernel
    def by_parameter(out: Buffer[Float], outer: Outer):
        out[0] = outer.inner.gained()

    @um.kernel
    def by_element(out: Buffer[Float]):
        out[0] = captured[0].inner.gained()

    @um.kernel
    def by_import(out: Buffer[Float]):
        import a_module_of_the_users

        out[0] = a_module_of_the_users.GAIN

    monkeypatch.setitem(sys.modules, "a_module_of_the_users", sys.modules[__name__])
    others = [by_element, by_import, kernel_of(gain), kernel_of(lambda: sum(GAIN for _ in "a"))]
    for value in (1.0, 2.0, 3.0):
        monkeypatch.setitem(globals(), "GAIN", value)
        assert [result(by_parameter, Outer(Inner(1.0))), *map(result, others)] == [value] * 5


def test_a_new_callable_closure_builtin_or_annotation_is_seen(monkeypatch):
    scale = 1.0

    @um.kernel
    def write(out: Buffer[Float]):
        tiny: KIND = 1e-50
        out[0] = round(scale) * gain() + Float(tiny > 0)

    @um.callable
    def other():
        return 10.0

    results = [result(write)]
    scale = 2.0
    results.append(result(write))
    for name, value in [("gain", other), ("round", lambda x: -x), ("KIND", um.Double)]:
        monkeypatch.setitem(globals(), name, value)
        results.append(result(write))
    assert results == [1, 2, 20, -20, -19]


class Simulation:
    def __init__(self):
        self.steps, self.x, self.options = 0, np.zeros(3), {"dt": 0.5, "frame": 0}
        self.front, self.back = DEVICE.buffer_from([1.0]), DEVICE.buffer_from([0.0])

    @um.callable
    def dt(self):
        return self.options["dt"]

    @um.kernel
    def advance(self):
        i = um.dispatch_id().x
        self.back[i] = self.front[i] + self.dt()

    @um.kernel
    def advance_elsewhere(self):
        same(self).back[0] = self.front[0] + self.dt()


@pytest.mark.parametrize("name", ["advance", "advance_elsewhere"])
def test_swapped_buffers_and_unrelated_changes_trace_nothing_more(name, counts):
    one, other = Simulation(), Simulation()
    for _ in range(10):
        getattr(one, name).dispatch(1)
        one.front, one.back = one.back, one.front
        one.steps += 1
        # Of an object that escapes, every attribute that the code names is watched whole.
        one.options["frame"] += name == "advance"
        one.x += 1
    assert one.front[0] == 6 and counts == {"traced": 2, "compiled": 1}
    getattr(other, name).dispatch(1)
    assert other.back[0] == 1.5 and counts == {"traced": 3, "compiled": 1}


def test_an_equal_value_is_no_change(counts):
    held = [float("nan"), "text"]
    kernel = kernel_of(lambda: held[0] + len(held[1]))
    result(kernel)
    held[:] = float("nan"), "TEXT".lower()
    result(kernel)
    assert counts["traced"] == 1


@pytest.mark.parametrize("cause", ["state cannot be seen", "MiB", "too many", "calls `globals`", "on the host"])
def test_what_cannot_be_watched_is_traced_each_time(cause, counts, monkeypatch):
    monkeypatch.setattr(watching, "MOST_BYTES", 100)
    monkeypatch.setattr(watching, "MOST_STEPS", 100)
    random, large, many = np.random.default_rng(0), np.zeros(20), [Plain(x=1.0) for _ in range(100)]
    buffer = DEVICE.buffer(Float, 1)
    reads = {
        "state cannot be seen": lambda: random.integers(1),
        "MiB": lambda: large.sum(),
        "too many": lambda: sum(one.x for one in many),
        "calls `globals`": lambda: globals()["GAIN"],
        "on the host": lambda: buffer.to_numpy()[0],
    }
    kernel = kernel_of(reads[cause])
    with pytest.warns(RuntimeWarning, match=f"`write` is traced again at each dispatch, as .*{cause}"):
        result(kernel)
    result(kernel)
    assert counts == {"traced": 2, "compiled": 1}


def test_a_value_that_keeps_changing_is_named():
    clock = Plain(time=0.0)
    kernel = kernel_of(lambda: clock.time)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for clock.time in range(40):
            assert result(kernel) == clock.time
    assert len(caught) == 1 and "`clock.time` changes" in str(caught[0].message)


def test_a_shader_keeps_what_it_was_compiled_with():
    held = [1.0]
    kernel = kernel_of(lambda: held[0])
    first, held[0] = DEVICE.compile(kernel), 2.0
    assert [result(first), result(DEVICE.compile(kernel)), result(kernel)] == [1, 2, 2]
