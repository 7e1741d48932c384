"""An unbiased path tracer for every device. `docs/renderer.md` is the manual.

>>> scene = Scene()
>>> scene.add(Mesh(vertices, triangles).smoothed(), Material.glass(1.33, 0.0))
>>> scene.environment = Environment.sky()
>>> film = Renderer(device, scene, Settings((800, 600))).render(range(64))
>>> film.save("water.png")
"""

from ._film import Film, Layer
from ._material import Alpha, Channel, Material, Picture, Texture
from ._renderer import Renderer
from ._scene import Camera, Environment, Light, LightKind, Mesh, Object, Projection, Scene, Settings

__all__ = [
    "Alpha",
    "Camera",
    "Channel",
    "Environment",
    "Film",
    "Layer",
    "Light",
    "LightKind",
    "Material",
    "Mesh",
    "Object",
    "Picture",
    "Projection",
    "Renderer",
    "Scene",
    "Settings",
    "Texture",
]
