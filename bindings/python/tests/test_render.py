import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import umbel as um
from umbel.render import (
    Alpha,
    Camera,
    Channel,
    Environment,
    Film,
    Layer,
    Light,
    LightKind,
    Material,
    Mesh,
    Object,
    Picture,
    Projection,
    Renderer,
    Scene,
    Settings,
    Texture,
)

CORNERS = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], float)
TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])
SKY = (0.25, 0.5, 1.0)


def poster():
    """An unlit texture of 2 x 2 pixels, which fills the left half of a picture of 8 x 4."""
    scene = Scene(environment=Environment.Constant(SKY))
    scene.pictures.append(Picture(np.arange(12.0).reshape(2, 2, 3) / 12))
    texture = Texture(0, sampler=um.Sampler(um.Filter.Nearest, um.Address.Clamp))
    moved = np.eye(4)
    moved[3, 0] = -1
    mesh = Mesh(CORNERS, TRIANGLES, uvs=[[0, 1], [1, 1], [1, 0], [0, 0]])
    scene.add(mesh, Material(unlit=True, textures={Channel.BaseColour: texture}), moved)
    scene.cameras.append(Camera((0, 0, 5), um.Float3(0, 0, 0), Projection.Orthographic(2)))
    return scene


@pytest.fixture(scope="module")
def renderer(device):
    return Renderer(device, poster(), Settings((8, 4), layers=True))


def test_arrays_go_in_and_come_out(renderer):
    film = renderer.render(4)
    expected = np.full((4, 8, 3), SKY)
    expected[:, :4] = poster().pictures[0].pixels.repeat(2, 0).repeat(2, 1)
    np.testing.assert_allclose(film.pixels(), expected, atol=1e-5)
    np.testing.assert_allclose(film.pixels(Layer.Depth)[0, :, 0], [5] * 4 + [np.inf] * 4, rtol=1e-5)
    assert film.tone_mapped().shape == (4, 8, 4) and film.tone_mapped(-100)[0, 7].tolist() == [0, 0, 0, 255]
    assert film.settings() == renderer.settings() and film.settings().camera.projection == Projection.Orthographic(2)


def test_films_merge_pickle_and_save(renderer, tmp_path):
    film = renderer.render(range(2, 4))
    film.merge(pickle.loads(pickle.dumps(renderer.render(range(6, 7)))))
    assert film.ranges() == [range(2, 4), range(6, 7)] and film.samples() == 3
    with pytest.raises(ValueError, match="there already"):
        film.merge(film)
    film.save_checkpoint(tmp_path / "checkpoint")
    assert Film.load_checkpoint(tmp_path / "checkpoint") == film != renderer.film()
    film.save(tmp_path / "a.png")
    assert film._repr_png_() == (tmp_path / "a.png").read_bytes()
    with pytest.raises(ValueError, match=r"\.png or \.exr"):
        Film.check_path(tmp_path / "a.gif")
    with pytest.raises(ValueError, match="damaged"):
        Film.from_bytes(film.to_bytes()[:-1])


def test_ctrl_c_and_the_callback_end_a_render_and_keep_its_samples(renderer):
    film = renderer.film()
    renderer.add(film, 10**9, go_on=lambda samples: samples < 3)
    assert 3 <= film.samples() < 100
    before, timer = film.samples(), threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        renderer.add(film, 10**9, go_on=lambda _: timer.ident or timer.start())
    assert film.samples() > before
    np.testing.assert_allclose(film.pixels()[0, 7], SKY, rtol=1e-4)


def test_a_scene_keeps_every_field_through_rust():
    scene = poster()
    scene.materials += [Material(alpha=Alpha.Mask(0.25), sheen=(0.5, 0, 1)), Material(alpha=Alpha.Blend)]
    scene.lights += [
        Light(LightKind.Spot(0.25, 0.5), (1, 2, 3), position=(4, 5, 6), direction=(0, 0, 1), range=7),
        Light(LightKind.Point, SKY),
    ]
    scene.environment = Environment.Map(Picture(np.uint8([[7, 9]])))
    copy = pickle.loads(pickle.dumps(scene))
    assert copy == scene != poster()
    assert (copy.materials[1:], copy.lights, copy.cameras) == (scene.materials[1:], scene.lights, scene.cameras)
    assert copy.environment.values[0].pixels.tolist() == [[[7, 7, 7, 255], [9, 9, 9, 255]]]
    np.testing.assert_array_equal(copy.meshes[0].triangles, TRIANGLES)
    assert scene.bounds() == ((-2, -1, 0), (0, 1, 0)) and scene.has_light() and not Scene().has_light()
    np.testing.assert_array_equal(copy.meshes[0].smoothed().normals, [[0, 0, 1]] * 4)


def test_the_defaults_are_rusts():
    assert Material.plastic((1, 1, 1), 0.5) == Material()
    assert Material.glass(1.25, 0) == Material(ior=1.25, roughness=0, transmission=1, solid=True)


def test_loads_a_file(tmp_path):
    (tmp_path / "a.obj").write_text("mtllib absent.mtl\nv 0 0 0\nv 2 0 0\nv 0 3 0\nf 1 2 3\n")
    scene, warnings = Scene.load(tmp_path / "a.obj")
    assert scene.bounds() == ((0, 0, 0), (2, 3, 0)) and "absent.mtl" in warnings[0]
    with pytest.raises(um.Error, match="absent.glb"):
        Scene.load(tmp_path / "absent.glb")


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda scene: setattr(scene.meshes[0], "vertices", CORNERS[:, :2]), "Scene.meshes: item 0: Mesh.vertices"),
        (lambda scene: setattr(scene.meshes[0], "triangles", TRIANGLES - 1), "Mesh.triangles|out of range"),
        (lambda scene: setattr(scene.meshes[0], "triangles", TRIANGLES + 0.5), "Mesh.triangles"),
        (lambda scene: setattr(scene.meshes[0], "triangles", TRIANGLES + 1), "out of range for 4 vertices"),
        (lambda scene: setattr(scene.materials[0], "roughness", "low"), "Material.roughness"),
        (lambda scene: setattr(scene.objects[0], "transform", scene.objects[0].transform.T), "transpose"),
        (lambda scene: scene.objects.append(Object(-1, 0)), "item 1: Object.mesh"),
        (lambda scene: scene.lights.append(Material()), "expected `umbel.render.Light`, not `Material`"),
        (lambda scene: scene.pictures.append(Picture([[1, 2]])), "uint8 or floats"),
    ],
)
def test_a_bad_scene_is_refused_by_name(device, spoil, message):
    scene = poster()
    spoil(scene)
    with pytest.raises((TypeError, ValueError), match=message):
        Renderer(device, scene, Settings((1, 1)))


def test_bad_settings_and_samples_are_refused(renderer):
    with pytest.raises(ValueError, match="no pixels"):
        Settings((0, 4)).check()
    for samples in [-1, range(0, 8, 2), 2**32]:
        with pytest.raises(ValueError, match="samples must be"):
            renderer.render(samples)


def test_the_command_saves_on_ctrl_c(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 2 0 0\nv 0 3 0\nf 1 2 3\n")
    options = ["--width", "4", "--spp", str(10**9), "--device", "cpu", "--output", tmp_path / "a.png"]
    with subprocess.Popen([sys.executable, "-m", "umbel", "render", tmp_path / "a.obj", *options]) as command:
        try:
            deadline = time.monotonic() + 120
            while not catches(command.pid, signal.SIGTERM):
                assert command.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            command.send_signal(signal.SIGINT)
            assert command.wait(60) == 130
        finally:
            command.kill()
    assert Film.load_checkpoint(tmp_path / "a.png.checkpoint").settings().size == (4, 3)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def catches(process, number):
    """Whether a process has a handler for a signal. The command sets its two when it starts to render."""
    with open(f"/proc/{process}/status") as status:
        return any(line.startswith("SigCgt") and int(line.split()[1], 16) >> (number - 1) & 1 for line in status)
