"""Signals, threads, forks, exits and other libraries. Each case is a program of its own, so a hang is a failure."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import umbel as um

KERNELS = """
import os, signal, sys, threading, time
import numpy as np
import umbel as um

@um.kernel
def endless(values: um.Buffer[um.UInt]):
    while values[0] == 0:
        values[1] += 1

@um.kernel
def add_one(values: um.Buffer[um.UInt]):
    values[um.dispatch_id().x] += 1

def check(device, count=1 << 20):
    values = device.buffer(um.UInt, count)
    device.compile(add_one).dispatch(count, values)
    assert values.to_numpy().sum() == count

def interrupted(call):
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        call()
    except KeyboardInterrupt:
        return True

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def run(tmp_path):
    def run(program, before=""):
        path = tmp_path / "program.py"
        path.write_text(dedent(before) + KERNELS + dedent(program) + "\nprint('the end')\n")
        paths = [str(Path(um.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        command = [sys.executable, "-W", "ignore::DeprecationWarning", path]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment, check=False)
        assert (ended.returncode, ended.stdout) == (0, "the end\n"), ended.stderr
        # A driver may write there too.
        assert not any(word in ended.stderr for word in ("Traceback", "Exception", "panicked")), ended.stderr

    return run


def needs_vulkan():
    try:
        um.Device("vulkan")
    except um.UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_ctrl_c_ends_any_wait_and_the_device_goes_on(run, name):
    run(f"""
        device = um.Device({name!r})
        values, shader, event = device.buffer(um.UInt, 2), device.compile(endless), device.create_event()
        for wait in (device.wait, values.to_numpy, lambda: np.from_dlpack(values), device.start_profile().finish):
            shader.dispatch(1, values)
            assert interrupted(wait)
            check(device, 100)
        device.default_stream().wait_for(event, 1)
        assert interrupted(device.wait) and interrupted(lambda: event.wait(1))
        check(device, 100)
    """)


def test_ctrl_c_leaves_work_that_cannot_be_cancelled_and_loses_no_fault(run):
    needs_vulkan()
    run("""
        device = um.Device("vulkan")
        device.default_stream().wait_for(event := device.create_event(), 1)
        device.compile(add_one).dispatch(2, device.buffer(um.UInt, 1))
        assert interrupted(device.wait)
        event.signal(1)
        try:
            while True:
                device.wait()
        except um.Fault:
            check(device)
    """)


def test_a_handler_that_does_not_raise_cancels_nothing(run):
    run("""
        device, event = um.Device("cpu"), um.Device("cpu").create_event()
        signal.signal(signal.SIGINT, lambda *_: event.signal(1))
        device.default_stream().wait_for(event, 1)
        assert not interrupted(device.wait)
    """)


def test_other_threads_run_during_a_wait(run):
    run("""
        device = um.Device("cpu")
        values = device.buffer(um.UInt, 2)
        device.compile(endless).dispatch(1, values)
        threading.Timer(0.05, values.fill, [0]).start()
        threading.Timer(0.1, device.default_stream().cancel).start()
        try:
            device.wait()
            print("not cancelled")
        except um.CancelledError:
            check(device)
    """)


def test_exit_waits_for_no_kernel_and_cuts_no_callback_short(run):
    run("""
        device, started = um.Device("cpu", threads=4), threading.Event()
        stream, waited = device.create_stream(), device.create_stream()
        stream.callback(lambda: started.set() or [time.sleep(0.001) for _ in range(100)])
        for _ in range(1000):
            stream.callback(lambda: time.sleep(0.5))
        for on in (None, waited):
            device.compile(endless).dispatch(1, device.buffer(um.UInt, 2), stream=on)
        threading.Thread(target=waited.wait, daemon=True).start()
        started.wait()
    """)


def test_eight_threads_share_a_device_with_callbacks_and_drops(run, device):
    run(f"""
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        device, calls = um.Device({device.info().id!r}), []
        total, slots = device.buffer(um.UInt, 2000), device.bindless_array(8)

        def work(number):
            shader = device.compile(add_one)
            for step in range(25):
                stream, own = device.create_stream() if step % 2 else device.default_stream(), device.buffer(um.UInt, 9)
                shader.dispatch(len(total), total, stream=stream)
                shader.dispatch(len(own), own, stream=stream)
                slots[number] = own
                # The callback has the last handles to these.
                stream.callback(lambda held=(stream, own, device.bindless_array(1)): calls.append(1))
                assert list(own) == [1] * 9
                stream.wait()

        list(ThreadPoolExecutor(8).map(work, range(8)))
        assert len(calls) == 200 and set(total) == {{200}}
    """)


def test_a_notebook_shows_a_faults_line_and_an_image(run):
    pytest.importorskip("IPython")
    run("""
        from IPython.core.interactiveshell import InteractiveShell
        from IPython.utils.capture import capture_output

        os.environ["IPYTHONDIR"] = os.path.dirname(__file__)
        device = um.Device("cpu")
        with capture_output(display=False) as shown:
            shell = InteractiveShell.instance(colors="nocolor", user_ns=dict(globals()))
            shell.run_cell("add_one.dispatch(2, device.buffer(um.UInt, 1)); device.wait()")
        last_frame = shown.stdout.rpartition("in add_one")[2]
        assert [line for line in last_frame.splitlines() if "->" in line and "values[um.dispatch_id().x] += 1" in line]
        assert "image/png" in shell.display_formatter.format(device.image(um.Format.Rgba32Float, (4, 4)))[0]
    """)


FORK = """
    def refused(call, words):
        try:
            call()
        except um.Error as error:
            return words in str(error)

    def in_child(work, end):
        if (child := os.fork()) == 0:
            work()
            end(0)
        assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no `fork` here")
@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_a_fork_refuses_old_devices_and_opens_new_ones(run, name):
    if name == "vulkan":
        needs_vulkan()
    run(f"""{FORK}
    os.environ["UMBEL_DEVICE"] = {name!r}
    device = um.default_device()
    values, shader, stream = device.buffer(um.UInt, 1 << 20), device.compile(add_one), device.create_stream()
    stream.callback(lambda: time.sleep(0.2))
    check(device)
    shader.dispatch(len(values), values)

    def child():
        dispatch, allocate = lambda: shader.dispatch(1, values), lambda: device.buffer(um.UInt, 1)
        for call in (dispatch, allocate, values.to_numpy, stream.wait, lambda: stream.callback(print)):
            assert refused(call, "before `fork`")
        check(um.Device("cpu"))
        if {name!r} == "cpu":
            check(um.default_device())
        else:
            assert refused(um.default_device, "`spawn`")

    # Mesa's own exit handler joins threads that a child does not have.
    in_child(child, sys.exit if {name!r} == "cpu" else os._exit)
    check(device)
    """)


OTHERS = {
    "numba": """
        def other():
            import numba, numpy
            assert numba.njit(lambda x: (x * x).sum())(numpy.arange(4.0)) == 14
    """,
    "torch": """
        def other():
            import torch
            assert (torch.ones(300, 300) @ torch.ones(300, 300)).mean() == 300
    """,
    # Mesa's software driver brings an LLVM of its own, which opening the device loads.
    "mesa": """
        def other():
            import umbel
            values = umbel.Device("vulkan", cache_dir="off").buffer_from(range(4))
            assert list(values[::-1]) == [3, 2, 1, 0]
    """,
}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("library", OTHERS)
def test_another_library_works_in_the_same_process(run, library, is_first):
    if library == "mesa":
        needs_vulkan()
    elif importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    compiles = 'check(um.Device("cpu", cache_dir="off"))\n'
    run(compiles + "other()\n" + compiles, before=dedent(OTHERS[library]) + "other()\n" * is_first)
