"""DLPack on CUDA: against the driver alone, which may be the stand-in, and against PyTorch on a real GPU."""

import ctypes
import gc

import numpy as np
import pytest
import umbel as um

COUNT = 1 << 16


@um.kernel
def add_slowly(values: um.Buffer[um.Float], rounds: um.UInt):
    i = um.dispatch_id().x
    value = values[i]
    for _ in range(rounds):
        value = abs(value) + 1.0
    values[i] = value


@pytest.fixture(scope="module")
def cuda():
    try:
        return um.Device("cuda")
    except um.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def torch(cuda):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


@pytest.fixture
def driver(cuda):
    """Calls the driver in the device's context. Integers are passed as 64 bits."""
    library = ctypes.CDLL("libcuda.so" if not hasattr(ctypes, "WinDLL") else "nvcuda.dll")

    def call(name, *arguments):
        assert getattr(library, name)(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments)) == 0

    call("cuCtxPushCurrent_v2", cuda.native_handle())
    yield call
    call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@pytest.fixture
def foreign(driver):
    """Another library's stream."""
    stream = ctypes.c_void_p()
    driver("cuStreamCreate", ctypes.byref(stream), 1)
    yield stream.value
    driver("cuStreamDestroy_v2", stream)


def address_in(capsule):
    """The first field of a `DLManagedTensor`."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.c_uint64.from_address(pointer(capsule, b"dltensor")).value


def test_the_consumers_stream_follows_umbels_work(cuda, driver, foreign):
    values, out = cuda.buffer(um.Float, 64), ctypes.POINTER(ctypes.c_float)()
    driver("cuMemHostAlloc", ctypes.byref(out), 240, 0)
    cuda.compile(add_slowly).dispatch(64, values, 100_000)
    capsule = values[4:].__dlpack__(stream=foreign)
    assert values.__dlpack_device__() == (2, 0) and address_in(capsule) == values.native_handle().handle + 16
    driver("cuMemcpyDtoHAsync_v2", out, address_in(capsule), 240, foreign)
    driver("cuStreamSynchronize", foreign)
    assert out[:60] == [100_000] * 60
    driver("cuMemFreeHost", out)
    with pytest.raises(BufferError, match="0 is not a stream"):
        values.__dlpack__(stream=0)


def test_umbels_streams_follow_the_producers_work(cuda):
    producer = um.Device("cuda")
    theirs = producer.buffer(um.Float, 64)
    producer.compile(add_slowly).dispatch(64, theirs, 100_000)
    ours, stream = cuda.from_dlpack(theirs, copy=False), cuda.create_stream()
    assert ours.native_handle().handle == theirs.native_handle().handle
    del theirs
    cuda.compile(add_slowly).dispatch(64, ours.flatten(), 1, stream=stream)
    assert list(ours) == [100_001] * 64


def test_memory_of_elsewhere_is_copied_or_refused(cuda):
    values = np.arange(3, dtype="f4")
    assert list(cuda.from_dlpack(values)) == [0, 1, 2]
    with pytest.raises(BufferError, match="host's memory"):
        cuda.from_dlpack(values, copy=False)
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        um.Device("cpu").from_dlpack(cuda.buffer(um.Float, 1))


def test_an_address_is_wrapped(cuda):
    owner = um.Device("cuda").buffer_from([1.0, 2.0])
    owner.device.wait()
    assert list(cuda.wrap_device_memory(um.Float, owner.native_handle().handle + 4, 1, owner=owner)) == [2]


@pytest.mark.parametrize("is_default", [True, False])
def test_pytorch_and_umbel_take_turns_with_no_wait(cuda, torch, is_default):
    shader = cuda.compile(add_slowly)
    with torch.cuda.stream(torch.cuda.default_stream() if is_default else torch.cuda.Stream()):
        tensor = torch.zeros(COUNT, device="cuda")
        for _ in range(5):
            torch.cuda._sleep(20_000_000)
            tensor += 1
            ours = cuda.from_dlpack(tensor, copy=False).flatten()
            shader.dispatch(COUNT, ours, 1_000_000, stream=cuda.create_stream() if is_default else None)
            back = torch.from_dlpack(ours)
            assert back.data_ptr() == tensor.data_ptr()
        assert back.unique().tolist() == [5_000_005]


def test_pytorch_views_and_lifetimes(cuda, torch):
    tensor = torch.arange(72, device="cuda", dtype=torch.float32).reshape(4, 6, 3)
    view, expected = cuda.from_dlpack(tensor[1:, ::2].transpose(0, 1), um.Float3), tensor.cpu().numpy()
    exported = torch.from_dlpack(cuda.array_from(expected)[:, 1:].T)
    del tensor
    gc.collect()
    clobbers = [torch.zeros(72, device="cuda"), cuda.array(um.Float, 72)]
    np.testing.assert_array_equal(view.to_numpy(), expected[1:, ::2].swapaxes(0, 1))
    np.testing.assert_array_equal(exported.cpu().numpy(), expected[:, 1:].T)
    assert exported.is_cuda and not clobbers[0].any()
