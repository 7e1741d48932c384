"""Kernels, shaders, and the arguments of a dispatch."""

import copy
import gc
import os
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest
import umbel as um
from umbel import Buffer, Float, Float3, UInt


@um.struct
class Spring:
    rest: Float3
    is_on: um.Bool


@um.resources
class Scaling:
    values: Buffer[Float]
    by: Float


@um.kernel
def scale(values: Buffer[Float], factor: Float, shift: Float = 0.0):
    i = um.dispatch_id().x
    values[i] = values[i] * factor + shift


@um.kernel
def show(out: Buffer[um.Double], count: UInt, small: um.Byte, big: um.ULong, at: Float3, turn: um.Float2x2, s: Spring):
    parts = [count, small, big, at.z, turn[1].x, s.rest.y, s.is_on]
    for k, part in enumerate(parts):
        out[k] = um.Double(part)


@um.kernel
def scale_group(group: Scaling):
    group.values[um.dispatch_id().x] *= group.by


class Counter:
    def __init__(self, step):
        self.step = step

    @um.kernel
    def add(self, values: Buffer[Float]):
        values[um.dispatch_id().x] += self.step


class SlottedCounter:
    __slots__ = ("step",)
    __init__, add = Counter.__init__, Counter.add


def python_calls(action):
    """The Python functions that run under `action`."""
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls[1:]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_arguments_go_by_position_keyword_or_default(device, is_compiled):
    kernel, values, stream = (
        device.compile(scale) if is_compiled else scale,
        device.buffer_from([1.0, 2.0]),
        device.create_stream(),
    )
    kernel.dispatch(2, values, 2)
    kernel.dispatch((2,), values, shift=1.0, factor=np.float32(10))
    kernel.dispatch(np.array([1, 1, 1]), factor=-1.0, values=values, stream=stream)
    kernel.dispatch(0, values, 0.0, stream=None)
    assert values.to_numpy().tolist() == [-21, 41]


@pytest.mark.parametrize(
    "arguments",
    [
        (7, -128, 2**64 - 1, (1, 2, 3.5), ((1, 2), (3, 4)), Spring(Float3(0, 9, 0), True)),
        (
            np.uint8(7),
            np.int64(-128),
            np.uint64(2**64 - 1),
            np.array([1, 2, 3.5]),
            np.array([[1, 2], [3, 4]]),
            ((0, 9, 0), True),
        ),
        (
            UInt(7),
            um.Byte(-128),
            um.ULong(2**64 - 1),
            Float3(1, 2, 3.5),
            [[1, 2], [3, 4]],
            np.array(((0, 9, 0), True), um.dtype_of(Spring)),
        ),
    ],
)
def test_every_form_of_a_value_arrives(arguments):
    out = um.Device("reference").buffer(um.Double, 7)
    for _ in range(2):
        out.fill(0)
        show.dispatch(1, out, *arguments)
        assert out.to_numpy().tolist() == [7, -128, 2**64, 3.5, 3, 9, 1]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("count", -1, OverflowError),
        ("count", 2**32, OverflowError),
        ("count", 1.0, TypeError),
        ("count", "1", TypeError),
        ("count", None, TypeError),
        ("small", 128, OverflowError),
        ("big", 2**64, OverflowError),
        ("at", (1, 2), TypeError),
        ("at", (1e39, 0, 0), OverflowError),
        ("at", (10**400, 0, 0), OverflowError),
        ("turn", (1, 2, 3, 4), TypeError),
        ("s", Float3(0, 0, 0), TypeError),
        ("out", [0.0] * 7, TypeError),
    ],
)
def test_a_wrong_value_is_named(name, value, error):
    good = {"count": 1, "small": 1, "big": 1, "at": (0, 0, np.inf), "turn": ((0, 0), (0, 0)), "s": Spring()}
    good["out"] = um.Device("reference").buffer(um.Double, 7)
    show.dispatch(1, **good)
    with pytest.raises(error, match=f"kernel `show`: `{name}`"):
        show.dispatch(1, **{**good, name: value})


def test_a_wrong_call_says_what_is_wrong(device):
    values = device.buffer(Float, 4)
    scale.dispatch(4, values, 1.0)
    for arguments, named, error, words in [
        ((), {}, TypeError, "number of threads"),
        ((values, 1.0), {}, TypeError, "number of threads"),
        ((4, values), {}, TypeError, "not given `factor`"),
        ((4, values, 1.0, 2.0, 3.0), {}, TypeError, "3 arguments .* given 4"),
        ((4, values, 1.0), {"factor": 1.0}, TypeError, "`factor` twice"),
        ((4, values, 1.0), {"bias": 1.0}, TypeError, "no `bias`"),
        ((4, values, 1.0), {"stream": device}, TypeError, "`stream`"),
        ((4.0, values, 1.0), {}, TypeError, "size of a dispatch"),
        (((1, 1, 1, 1), values, 1.0), {}, TypeError, "size of a dispatch"),
        ((-1, values, 1.0), {}, OverflowError, "threads, not -1"),
        ((4, device.buffer(UInt, 4), 1.0), {}, TypeError, "`values` must have elements of `Float`"),
        ((4, values.reshape(2, 2), 1.0), {}, TypeError, "`values` must be a Buffer.*flatten"),
        ((4, values, values), {}, TypeError, "`factor`"),
        ((4, values, 1.0), {"stream": um.Device("reference").default_stream()}, ValueError, "`values`.*another device"),
    ]:
        with pytest.raises(error, match=words):
            scale.dispatch(*arguments, **named)
    with pytest.raises(TypeError, match=r"scale\.dispatch"):
        scale(values, 1.0)


def test_groups_images_and_structures_of_arrays(device):
    @um.kernel
    def paint(image: um.Image2d[Float], springs: um.Soa[Spring]):
        image.write(um.dispatch_id().xy, springs[um.dispatch_id().x].rest.z)

    values, image = device.buffer_from([1.0, 2.0]), device.image(um.Format.R32Float, (2, 1))
    springs = device.soa_buffer_from([Spring(Float3(0, 0, 5)), Spring(Float3(0, 0, 6))])
    for _ in range(2):
        scale_group.dispatch(2, Scaling(values, 3.0))
        paint.dispatch(image.size(), image, springs)
    assert (values.to_numpy().tolist(), image.to_numpy().tolist()) == ([9, 18], [[5, 6]])
    with pytest.raises(TypeError, match="`group.by`"):
        scale_group.dispatch(2, Scaling(values, "three"))
    with pytest.raises(TypeError, match="`group` needs an attribute `values`"):
        scale_group.dispatch(2, values)
    with pytest.raises(TypeError, match="`image` must have channels"):
        paint.dispatch(1, device.image(um.Format.R32Uint, (2, 1)), springs)
    with pytest.raises(TypeError, match="`springs` must have elements"):
        paint.dispatch(1, image, device.soa_buffer(np.dtype([("on", "?"), ("rest", "3f4")]), 2))


def test_the_usual_dispatch_runs_no_python(device):
    values, counter, stream = device.buffer(Float, 4), Counter(1.0), device.create_stream()
    out, spring, at, group = (
        um.Device("reference").buffer(um.Double, 7),
        Spring(),
        Float3(1, 2, 3),
        Scaling(values, 1.0),
    )
    shader = device.compile(scale)

    def dispatch():
        scale.dispatch(4, values, 2)
        shader.dispatch((4, 1), values, factor=np.float32(2), stream=stream)
        show.dispatch(1, out, 1, np.int64(2), 3, at, ((1, 2), (3, 4)), spring)
        scale_group.dispatch(4, group)
        counter.add.dispatch(4, values)

    assert python_calls(dispatch) != []
    assert python_calls(dispatch) == []


def test_the_device_is_that_of_the_stream_the_arguments_or_the_captures(device):
    other, ran = um.Device("reference"), []
    captured = other.buffer_from([5.0])

    @um.kernel
    def greet(out: Buffer[Float]):
        print("hello")

    @um.kernel
    def fetch(out: Buffer[Float]):
        out[0] = captured[0]

    other.on_print(ran.append)
    on_host = np.zeros(1, np.float32)
    for _ in range(2):
        greet.dispatch(1, other.buffer(Float, 1))
        greet.dispatch(1, on_host)
        greet.dispatch(1, device.buffer(Float, 1))
        greet.dispatch(1, on_host, stream=other.default_stream())
    assert len(ran) == 4
    fetch.dispatch(1, on_host)
    assert on_host[0] == 5
    with pytest.raises(um.InvalidError, match="another device"):
        fetch.dispatch(1, device.buffer(Float, 1))


def test_options(device):
    @um.kernel(block_size=(4, 2), fast_math=True, unchecked=True)
    def locate(out: Buffer[UInt]):
        out[um.dispatch_id().x] = um.thread_id().x

    out = device.buffer(UInt, 8)
    locate.dispatch(8, out)
    assert out.to_numpy().tolist() == [0, 1, 2, 3] * 2
    traced = um.SavedKernel(locate).stages("vulkan", only="traced")["traced"]
    assert b"fast_math" in traced and b"unchecked" in traced
    with pytest.raises(ValueError, match="block_size"):
        um.kernel(block_size=(1, 0))


def test_indirect_dispatch_and_tapes(device):
    values, count = device.buffer_from([1.0, 2.0, 3.0]), device.buffer_from([2], UInt)
    scale.sized_by(count).dispatch(3, values, 10.0)
    assert values.to_numpy().tolist() == [10, 20, 3]
    tape = um.Tape(device)
    factor = tape.variable(2.0)
    tape.watch(values)
    scale.record(tape, 3, values, factor=factor)
    with pytest.raises(TypeError, match="`factor`"):
        scale.dispatch(3, values, factor)
    with pytest.raises(TypeError, match="tape cannot keep `values`"):
        scale.record(tape, 3, np.zeros(3, np.float32), 1.0)
    gradients = tape.backward(values)
    assert (gradients.of(factor), gradients.of(values).to_numpy().tolist()) == (33, [2, 2, 2])


@pytest.mark.parametrize("kind", [Counter, SlottedCounter])
def test_each_instance_has_its_own_method(device, kind):
    values, first = device.buffer(Float, 1), kind(1.0)
    first.add.dispatch(1, values)
    for step, other in [
        (10.0, copy.copy(first)),
        (100.0, copy.deepcopy(first)),
        (1000.0, pickle.loads(pickle.dumps(first))),
    ]:
        other.step = step
        other.add.dispatch(1, values)
        first.add.dispatch(1, values)
    kind(0.5).add.dispatch(1, values)
    assert values[0] == 1114.5
    assert getattr(first, "__dict__", {"step": 1}) == {"step": 1}
    with pytest.raises(TypeError, match="is a method"):
        kind.add.dispatch(1, values)


def test_a_kernel_keeps_neither_its_instance_nor_a_buffer_that_is_gone(device):
    class Holder:
        @um.kernel
        def read(self, out: Buffer[Float]):
            out[0] = self.me().values[0]

        def me(self):
            return self

    holder, out = Holder(), device.buffer(Float, 1)
    memory = np.ones(3, np.float32)
    holder.values = device.buffer_from(memory)
    holder.read.dispatch(1, out)
    holder.values = device.buffer_from(memory)
    gc.collect()
    assert holder.read._entries == []
    holder.read.dispatch(1, out)
    alive = [weakref.ref(one) for one in (holder, holder.values, holder.read._entries[0].shader)]
    del holder
    gc.collect()
    assert [one() for one in alive] == [None] * 3 and Holder.read._instances == {}
    alive = weakref.ref(Holder.read)
    del Holder
    gc.collect()
    assert alive() is None


def test_dispatches_from_eight_threads(device):
    @um.kernel
    def count(total: Buffer[UInt], own: Buffer[UInt]):
        total[0].fetch_add(1)
        own[0] += 1

    total, owns = device.buffer(UInt, 1), np.zeros((8, 1), np.uint32)

    def work(own):
        for _ in range(50):
            count.dispatch(1, total, own)

    threads = [threading.Thread(target=work, args=[own]) for own in owns]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert total[0] == 400 and (owns == 50).all()


def test_a_dispatch_that_blocks_lets_other_threads_run(device):
    stream, entered, values = device.create_stream(), threading.Event(), np.ones(1, np.float32)
    scale.dispatch(1, values, 2.0, stream=stream)
    # The callback holds up the stream, and needs the GIL to end.
    stream.callback(entered.wait)
    threading.Timer(0.05, entered.set).start()
    scale.dispatch(1, values, 2.0, stream=stream)
    assert values[0] == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_gets_a_default_device_of_its_own():
    if um.default_device().info().id not in ("cpu", "reference"):
        pytest.skip("a GPU's driver does not survive a fork")
    values = np.ones(1, np.float32)
    scale.dispatch(1, values, 2.0)
    if (child := os.fork()) == 0:
        try:
            scale.dispatch(1, values, 3.0)
        finally:
            os._exit(int(values[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6


def test_kernels_compile_together(device):
    def adding(amount):
        @um.kernel
        def add(values: um.Buffer[um.Int]) -> None:
            values[0] = 10 * values[0] + amount

        return add

    values = device.buffer_from([0], um.Int)
    for shader in device.compile_all(adding(amount) for amount in (1, 2, 3)):
        shader.dispatch(1, values)
    assert values.to_numpy().tolist() == [123]
    assert device.compile_all([]) == ()
    with pytest.raises(TypeError, match="kernel"):
        device.compile_all([print])
