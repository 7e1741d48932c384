"""Shows what kernels compute, from any device. `docs/window.md` is the manual.

>>> canvas, camera = Canvas(device), Camera((1, 1, 1), (0, 0, 0))
>>> with Window(device, "Points", (960, 600)) as window:
...     while input := window.update():
...         camera.control(input)
...         drawing = canvas.begin(camera, input.size())
...         drawing.points(positions, 0.01, (0.1, 0.4, 0.9))
...         window.present(drawing.finish())
"""

from ._canvas import Camera, Canvas, Drawing, Style
from ._input import Input, KeyCode, MouseButton
from ._screen import Swapchain, Window

__all__ = ["Camera", "Canvas", "Drawing", "Input", "KeyCode", "MouseButton", "Style", "Swapchain", "Window"]
