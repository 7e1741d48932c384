import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import umbel as um
from umbel.window import Camera, Canvas, KeyCode, MouseButton, Swapchain, Window

TITLE = "Umbel's test"
on_a_screen = pytest.mark.skipif(
    "UMBEL_TEST_SCREEN" not in os.environ, reason="it moves the mouse, so `.ci/window` gives it a screen of its own"
)


def test_a_canvas_draws_each_shape_in_its_colour(device):
    canvas, camera = Canvas(device), Camera((0, 0, 10), (0, 0, 0))
    np.testing.assert_allclose(camera.eye(), (0, 0, 10), atol=1e-5)
    canvas.style.background = (0, 0, 0)
    drawing = canvas.begin(camera, (48, 16))
    drawing.points(device.buffer_from([[-6, 0, 0]], um.Float3), 1.5, (1, 0, 0))
    drawing.lines([[0, -2, 0], [0, 2, 0]], [[0, 1]], 4, [[0, 1, 0], [0, 1, 0]])
    drawing.mesh([[4, -2, 0], [8, -2, 0], [6, 2, 0]], [[0, 1, 2]], None, um.Float3(0, 0, 1))
    pixels = drawing.finish().to_numpy()
    assert pixels[8, [9, 24, 39], :3].argmax(1).tolist() == [0, 1, 2]
    assert pixels[8, [9, 24, 39], :3].max(1).min() > 100 and not pixels[0, 0, :3].any()

    with pytest.raises(ValueError, match="finished"):
        drawing.finish()
    canvas.style.antialiasing = 9
    with pytest.raises(ValueError, match="antialiasing"):
        canvas.begin(camera, (4, 4))
    canvas.style.antialiasing = 1
    with pytest.raises(TypeError, match="`positions` must hold Float3"):
        canvas.begin(camera, (4, 4)).points(device.buffer(um.Float, 3), 1, (1, 1, 1))
    with pytest.raises(ValueError, match="another drawing"):
        drawing.finish()


@pytest.mark.skipif(bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()), reason="there is a display")
def test_says_why_there_is_no_window(device):
    with pytest.raises(um.UnavailableError, match="DISPLAY"):
        Window(device, TITLE, (9, 9))
    with pytest.raises(um.UnavailableError, match="X11"):
        Swapchain(device, 1, (9, 9))


def noise(device):
    pixels = np.random.default_rng(1).integers(0, 256, (48, 64, 4), np.uint8)
    return device.image_from(um.Format.Rgba8Unorm, pixels), pixels[..., :3]


def shown(*which):
    """A dump ends with the pixels, as blue, green, red and a spare byte."""
    dump = subprocess.check_output(["xwd", "-silent", "-nobdrs", *which])
    return np.frombuffer(dump[-48 * 64 * 4 :], np.uint8).reshape(48, 64, 4)[..., 2::-1]


def eventually(is_done):
    deadline = time.monotonic() + 30
    while not is_done():
        assert time.monotonic() < deadline


@on_a_screen
def test_a_window_shows_images_and_follows_the_user(device):
    (image, pixels), camera = noise(device), Camera((0, 0, 10), (0, 0, 0))

    def act(actions, is_done):
        def frame():
            camera.control(input := window.update())
            return is_done(input)

        subprocess.run(["xdotool", "search", "--sync", "--name", TITLE, *actions.split()], check=True)
        eventually(frame)

    with Window(device, TITLE, (64, 48)) as window:
        window.swapchain().vsync = False
        eventually(lambda: window.update() and not window.present(image) and (shown("-name", TITLE) == pixels).all())
        act("mousemove --window %1 29 7 mousedown 1", lambda input: input.was_clicked(MouseButton.Left))
        act("mousemove --window %1 5 7", lambda input: input.cursor() == (5, 7))
        act("mouseup 1", lambda input: not input.is_button_down("Left"))
        np.testing.assert_allclose(camera.eye(), (10, 0, 0), atol=1e-4)
        act("windowfocus --sync %1 keydown --window 0 w", lambda input: input.was_pressed(KeyCode.KeyW))
        act("keyup --window 0 w", lambda input: not input.is_key_down("KeyW"))
        with pytest.raises(ValueError, match="KeyW"):
            window.update().is_key_down("w")
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="thread that made it"):
            pool.submit(window.update).result()
    assert window.update() is None
    with pytest.raises(ValueError, match="closed"):
        window.present(image)


@on_a_screen
def test_a_swapchain_presents_in_a_window_of_tk(device):
    root = pytest.importorskip("tkinter").Tk()
    root.geometry("64x48")
    root.update()
    (image, pixels), swapchain = noise(device), Swapchain(device, root.winfo_id(), (64, 48))
    eventually(lambda: not swapchain.present(image) and (shown("-id", str(root.winfo_id())) == pixels).all())
    swapchain.close()
    root.destroy()
