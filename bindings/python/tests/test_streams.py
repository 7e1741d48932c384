"""Streams, events, callbacks, graphs, the profiler, faults and printing."""

import asyncio
import inspect
import json
import pickle
import threading
import traceback

import numpy as np
import pytest
import umbel as um


@um.kernel
def add(values: um.Buffer[um.Float], amount: um.Float):
    values[um.dispatch_id().x] += amount


@um.kernel
def greet(values: um.Buffer[um.Float]):
    i = um.dispatch_id().x
    print(f"{i} has {values[i]:.1f}")


def test_a_consumer_is_queued_before_its_producer(device):
    values, copy = device.buffer(um.Float, 2), device.buffer(um.Float, 2)
    producer, consumer, ready = device.create_stream(), device.create_stream(), device.create_event()
    consumer.wait_for(ready, 1)
    copy.copy_from(values, stream=consumer)
    values.fill(3, stream=producer)
    producer.signal(ready, 1)
    assert list(copy) == [3, 3] and ready.value() == 1


def test_the_host_waits_for_another_thread(device):
    event = device.create_event()
    threading.Timer(0.05, event.signal, [2]).start()
    event.wait(2)
    assert event.value() == 2


def test_a_signal_that_never_comes_names_the_line():
    device = um.Device("cpu", signal_timeout=0.01)
    event, line = device.create_event(), inspect.currentframe().f_lineno
    device.default_stream().wait_for(event, 1)
    with pytest.raises(um.InvalidError, match=f"test_streams.py:{line + 1}:"):
        device.wait()
    with pytest.raises(um.InvalidError, match=f"test_streams.py:{line + 5}:"):
        event.wait(1)


def test_a_callback_reads_between_commands(device):
    values, seen = device.buffer(um.Float, 1), []
    for step in range(3):
        values.fill(step)
        device.default_stream().callback(lambda: seen.append(values[0]))
    device.wait()
    assert seen == [0, 1, 2]


def test_a_callbacks_exception_is_that_of_the_next_wait(device):
    stream = device.create_stream()
    stream.callback(lambda: {}["lost"])
    with pytest.raises(KeyError, match="lost") as raised:
        stream.wait()
    assert raised.traceback[-1].name == "<lambda>"
    stream.callback(stream.wait)
    with pytest.raises(um.InvalidError, match="not possible in a host callback"):
        stream.wait()
    stream.wait()


def test_tasks_await_a_completion_while_others_run(device):
    stream, gate, values = device.create_stream(), device.create_event(), device.buffer(um.Float, 1)

    async def main():
        stream.wait_for(gate, 1)
        values.fill(5, stream=stream)
        done = stream.completion()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(done, 0.01)
        both = asyncio.gather(asyncio.ensure_future(done), asyncio.ensure_future(done))
        await asyncio.sleep(0.01)
        assert not done.is_done()
        gate.signal(1)
        await asyncio.wait_for(both, 60)
        assert done.is_done() and values[0] == 5
        device.compile(add).dispatch(2, values, 1.0, stream=stream)
        with pytest.raises(um.Fault):
            await stream.completion()

    asyncio.run(main())


def test_a_graph_runs_with_other_arguments(device):
    shader, first, second = device.compile(add), device.buffer(um.Float, 2), device.buffer(um.Float, 2)
    with device.record() as graph:
        shader.dispatch(2, first, 1.0)
        first[1:].fill(7)
        with pytest.raises(um.InvalidError, match="being recorded"):
            first.to_numpy()
    assert list(first) == [0, 0] and "add" in graph.to_dot()
    graph.copy().set("amount", 2).replace(first, second).run(stream=device.create_stream())
    graph.run()
    device.record(graph.set("add.amount", um.Float(10)).run).run()
    assert (list(first), list(second)) == ([11, 7], [2, 7])
    with pytest.raises(TypeError, match="`amount`"):
        graph.set("amount", "much")
    with pytest.raises(ValueError, match="`amuont`"):
        graph.set("amuont", 1)


def test_an_exception_ends_a_recording(device):
    values = device.buffer(um.Float, 1)
    with pytest.raises(ZeroDivisionError), device.record() as graph:
        values.fill(1)
        values.fill(1 / 0)
    assert values[0] == 0
    with pytest.raises(um.InvalidError, match="only after"):
        graph.run()


def test_the_profiler_has_a_row_for_each_kernel(device, tmp_path):
    shader, values = device.compile(add), device.buffer(um.Float, 8)
    with device.start_profile() as profiler:
        for _ in range(3):
            shader.dispatch(8, values, 1.0)
    values.fill(0)
    [row] = profiler.finish().kernels()
    assert (row.name, row.calls, row.position.file) == ("add", 3, __file__)
    assert row.shortest <= row.longest <= row.total and "add" in str(profiler.finish())
    profiler.finish().save_trace(tmp_path / "trace.json")
    assert (
        sum(event["name"] == "add" for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 3
    )


def test_a_faults_traceback_ends_at_the_kernels_line(device):
    values = device.buffer(um.Float, 4)
    device.compile(add).dispatch(5, values, 1.0)
    with pytest.raises(um.Fault, match="index 4 of `values`") as raised:
        values.to_numpy()
    fault, last = raised.value, traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.name, last.line) == (__file__, "add", "values[um.dispatch_id().x] += amount")
    assert last.line in "".join(traceback.format_exception(fault)) and last.line in str(raised.getrepr())
    copy = pickle.loads(pickle.dumps(fault))
    assert (copy.kernel, copy.thread, copy.position.line, str(copy)) == ("add", (4, 0, 0), last.lineno, str(fault))
    device.wait()


def test_a_refused_kernels_traceback_ends_at_its_line(device):
    @um.kernel
    def scramble(values: um.Buffer[um.Float], out: um.Buffer[um.Float]):
        out[0] = um.warp_product(values[um.dispatch_id().x])

    values, tape = device.buffer(um.Float, 4), um.Tape(device)
    tape.watch(values)
    with pytest.raises((um.CompileError, um.UnsupportedError)) as raised:
        device.compile(scramble).record(tape, 4, values, device.buffer(um.Float, 1))
    assert "warp_product" in traceback.extract_tb(raised.tb)[-1].line


def test_validation_finds_a_race():
    @um.kernel
    def race(out: um.Buffer[um.UInt]):
        out[0] = um.dispatch_id().x

    device = um.Device("reference", validate=True)
    device.compile(race).dispatch(2, device.buffer(um.UInt, 1))
    with pytest.raises(um.Fault, match="data race") as raised:
        device.wait()
    position, thread = raised.value.other
    assert position.file == __file__ and {thread, raised.value.thread} == {(0, 0, 0), (1, 0, 0)}


def test_what_kernels_print_reaches_sys_stdout(device, capsys):
    device.compile(greet).dispatch(2, device.buffer_from([0.5, 2.0]))
    device.wait()
    assert capsys.readouterr().out == "0 has 0.5\n1 has 2.0\n"


def test_a_sink_is_called_on_the_thread_that_waits():
    device, heard = um.Device("cpu", print_size=40), []
    device.on_print(lambda printed: heard.append((printed, threading.current_thread())))
    # The gate makes it a wait that lasts.
    device.default_stream().wait_for(gate := device.create_event(), 1)
    device.compile(greet).dispatch(3, device.buffer_from(np.ones(3, "f4")))
    threading.Timer(0.05, gate.signal, [1]).start()
    device.wait()
    (text, dropped), threads = zip(*heard, strict=True)
    assert (text.kernel, text.position.file, dropped) == ("greet", __file__, um.Dropped(messages=2))
    assert set(threads) == {threading.current_thread()}
