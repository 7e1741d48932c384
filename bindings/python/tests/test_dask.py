import logging
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import umbel as um
from umbel.render import Camera, Environment, Material, Mesh, Projection, Renderer, Scene, Settings

distributed = pytest.importorskip("distributed")
import dask.array as da
import umbel.dask
from umbel.dask._devices import share
from umbel.dask._rendering import split


@pytest.fixture(scope="module")
def client():
    here = Path(__file__).parent
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(here.parent)
        # With no address the scheduler would still answer HTTP, on a fixed port.
        options.update(
            dashboard_address=None, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        )
        with distributed.LocalCluster(host="127.0.0.1", **options) as cluster, distributed.Client(cluster) as client:
            yield client


@um.kernel
def scaled_length(scale: um.Float, vectors: um.Buffer[um.Float3], out: um.Buffer[um.Float2]):
    i = um.dispatch_id().x
    out[i] = um.Float2(scale * vectors[i].length(), vectors[i].z)


def test_map_blocks_takes_vectors_and_values(client):
    vectors = np.random.default_rng(1).random((10, 7, 3), np.float32)
    result = umbel.dask.map_blocks(scaled_length, 2.0, da.from_array(vectors, (4, 5, 2)))
    assert result.chunks == ((4, 4, 2), (5, 2), (2,)) and result.dtype == np.float32
    expected = np.stack([2 * np.linalg.norm(vectors, axis=2), vectors[..., 2]], -1)
    np.testing.assert_allclose(result.compute(), expected, rtol=1e-6)
    with pytest.raises(TypeError, match="`vectors` must have the dtype float32"):
        umbel.dask.map_blocks(scaled_length, 2.0, da.zeros((4, 3)))
    with pytest.raises(TypeError, match="last parameter is the result"):
        umbel.dask.map_blocks(scaled_length, 2.0, result, result)


@pytest.mark.parametrize("boundary, mode", [("none", "edge"), ("periodic", "wrap")])
def test_map_overlap_runs_a_closure_across_blocks(client, boundary, mode):
    reach = 2

    @um.kernel
    def difference(a: um.Array2[um.Int], b: um.Array2[um.Int], out: um.Array2[um.Int]):
        at = um.dispatch_id().xy
        out[at] = a[(at.x + reach).min(a.shape.x - 1), at.y] - b[at.x, at.y.max(reach) - reach]

    a, b = np.random.default_rng(2).integers(0, 1000, (2, 9, 11), np.int32)
    lazy = da.from_array(a, 4), da.from_array(b, 3)
    result = umbel.dask.map_overlap(difference, *lazy, depth=reach, boundary=boundary)
    np.testing.assert_array_equal(result.compute(), np.pad(a, 2, mode)[4:, 2:-2] - np.pad(b, 2, mode)[2:-2, :-4])


def test_a_kernel_runs_in_dasks_own_map_blocks_and_its_fault_comes_back(client):
    @um.kernel
    def shift(values: um.Buffer[um.Float], by: um.UInt, out: um.Buffer[um.Float]):
        out[um.dispatch_id().x] = values[um.dispatch_id().x + by]

    def copy(block):
        out = np.empty_like(block)
        shift.dispatch(len(block), block, 0, out, stream=umbel.dask.device().create_stream())
        return out

    values = da.arange(9, chunks=4, dtype=np.float32)
    assert values.map_blocks(copy, meta=values._meta).compute().tolist() == list(range(9))
    with pytest.raises(um.Fault, match="test_dask.py"):
        umbel.dask.map_blocks(shift, values, 1).compute()


def test_each_worker_keeps_one_device_with_its_share_of_the_machine(client):
    def look():
        return umbel.dask.device("cpu") is umbel.dask.device("cpu"), umbel.dask.device("cpu").info().processors

    assert client.gather([client.submit(look, workers=[w], pure=False) for w in client.nthreads()]) == [(True, 1)] * 2
    gpus = ["cuda:0", "cuda:1"]
    assert [share("cuda:0", gpus, name) for name in [0, 1, 2, "node-3", "tcp://a:1"]] == [*gpus, *gpus, "cuda:0"]


def test_workers_share_out_the_gpus(client, device):
    if not device.info().id.startswith("cuda") or [len(b.devices) for b in um.backends() if b.name == "cuda"] < [2]:
        pytest.skip("it needs UMBEL_DEVICE=cuda, and two GPUs or the stand-in")
    look = [client.submit(lambda: umbel.dask.device().info().id, workers=[name], pure=False) for name in (0, 1)]
    assert client.gather(look) == ["cuda:0", "cuda:1"]


def test_pieces_cover_the_samples_once():
    for start, stop, most in np.random.default_rng(3).integers(1, 200, (200, 3)).tolist():
        pieces = split(range(start, max(start, stop)), most)
        assert [sample for piece in pieces for sample in piece] == list(range(start, stop))
        assert 1 <= len(pieces) <= most + 1


def corner():
    """A floor and a wall under the sky, so that every pixel is noisy."""
    scene = Scene(environment=Environment.Constant((1, 1, 1)))
    positions = [[-2, 0, 2], [2, 0, 2], [2, 0, -1], [-2, 0, -1], [2, 3, -1], [-2, 3, -1]]
    scene.add(Mesh(positions, [[0, 1, 2], [0, 2, 3], [3, 2, 4], [3, 4, 5]]), Material.matte((0.8, 0.5, 0.2)))
    return scene


@pytest.fixture(scope="module")
def renderer(device):
    return Renderer(device, corner(), Settings((24, 16)))


def assert_same(film, expected):
    assert film.ranges() == expected.ranges() and expected.pixels().std() > 0.05
    np.testing.assert_allclose(film.pixels(), expected.pixels(), rtol=1e-5)


def test_frames_come_back_in_order(client, renderer):
    scene = corner()

    def make(frame):
        return scene, Settings((24, 16), camera=Camera((frame - 2, 2, 6), (0, 1, 0), Projection.Perspective(0.7)))

    frames = list(umbel.dask.render_frames(client, make, range(6), 4))
    assert [frame for frame, _ in frames] == list(range(6))
    for frame, film in frames:
        renderer.set_settings(make(frame)[1])
        assert_same(film, renderer.render(4))


def test_a_render_on_two_workers_equals_one_process(client, renderer):
    renderer.set_settings(Settings((24, 16), seed=5))
    film = umbel.dask.render(client, corner(), Settings((24, 16), seed=5), range(3, 100))
    assert_same(film, renderer.render(range(3, 100)))
    with pytest.raises(ValueError, match="its mesh is 0, but there are 0"):
        umbel.dask.render(client, Scene(objects=corner().objects), Settings((2, 2)), 4)


class DieAtWork(distributed.WorkerPlugin):
    """Kills the process of the worker that starts the first piece after half of them are done. A file says which."""

    def __init__(self, folder, half):
        self.folder, self.half = folder, half

    def transition(self, key, start, finish, **_):
        if key.startswith("_expose") and (start, finish) == ("executing", "memory"):
            (self.folder / key).touch()
        if key.startswith("_expose") and finish == "executing" and len(list(self.folder.iterdir())) >= self.half:
            try:
                with open(self.folder / "killed", "x") as note:
                    note.write(str(os.getpid()))
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_render_survives_a_worker_that_is_killed_half_way(client, renderer, tmp_path):
    renderer.set_settings(Settings((24, 16)))
    processes, counts = client.run(os.getpid).values(), []
    client.register_plugin(DieAtWork(tmp_path, 8))
    film = umbel.dask.render(
        client, corner(), Settings((24, 16)), 256, pieces=16, progress=lambda film: counts.append(film.samples())
    )
    assert int((tmp_path / "killed").read_text()) in processes
    assert counts == list(range(16, 257, 16))
    assert_same(film, renderer.render(256))
