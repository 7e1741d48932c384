"""Mesh queries, marching cubes, files, sampling and noise, on a box and a sphere."""

import numpy as np
import pytest
import umbel as um
from umbel.geometry import MarchingCubes, Mesh, Surface, SurfaceTree, curl_noise, gradient_noise, trilinear

CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], np.float32)
SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
TRIANGLES = np.array([corners for a, b, c, d in SIDES for corners in [(a, b, c), (a, c, d)]], np.uint32)
POINTS = np.random.default_rng(0).uniform(-2, 2, (40, 3)).astype(np.float32)


def to_box(points, half):
    past = np.abs(points) - half
    return np.linalg.norm(np.maximum(past, 0), axis=1) + np.minimum(past.max(1), 0)


@um.kernel
def depths(surface: Surface, points: um.Buffer[um.Float3], out: um.Buffer[um.Float]):
    i = um.dispatch_id().x
    out[i] = surface.signed_distance(points[i])


def test_signed_distances_follow_a_refit_and_have_gradients(device):
    vertices, points, out = device.buffer_from(CORNERS), device.buffer_from(POINTS), device.buffer(um.Float, 40)
    tree, shader = SurfaceTree(device, vertices, TRIANGLES), device.compile(depths)
    for half in (1.0, 1.5):
        vertices.write(half * CORNERS)
        tree.refit()
        shader.dispatch(40, tree, points, out)
        np.testing.assert_allclose(out.to_numpy(), to_box(POINTS, half), atol=1e-5)

    tape = um.Tape(device)
    tape.watch(vertices)
    shader.record(tape, 40, tree, points, out)
    growth = (tape.backward(out).of(vertices).to_numpy() * CORNERS).sum()
    exact = POINTS.astype(np.float64)
    assert growth == pytest.approx((to_box(exact, 1.5 + 1e-6) - to_box(exact, 1.5 - 1e-6)).sum() / 2e-6, rel=1e-4)


def test_a_kernel_captures_a_tree(device):
    tree, out = SurfaceTree.of(SurfaceTree(device, CORNERS, TRIANGLES).structure(), 0), device.buffer(um.Float4, 3)

    @um.kernel
    def probe():
        closest = tree.closest_point(um.Float3(3, 0.5, 0.25))
        a, b, c = tree.corners(closest.triangle)
        out[0] = (a + closest.uv.x * (b - a) + closest.uv.y * (c - a)).extend(closest.distance)
        out[1] = closest.normal.extend(tree.winding_number(um.Float3(0.1, 0.2, 0.3)))
        for _ in tree.overlapping_sphere(um.Float3(1.1, 0, 0), 0.2):
            out[2].x += 1
        for face in tree.overlapping_box(um.Float3(-5), um.Float3(5)):
            out[2].y += um.Float(face)
        out[2].z = um.Float(tree.closest_point(um.Float3(3, 0, 0), 1.0).found)

    device.compile(probe).dispatch(1)
    np.testing.assert_allclose(out.to_numpy(), [[1, 0.5, 0.25, 2], [1, 0, 0, 1], [2, 66, 0, 0]], atol=1e-5)


def test_a_sphere_is_meshed_and_saved(device, tmp_path):
    axis = np.linspace(-1.25, 1.25, 32, dtype=np.float32)
    field = np.sqrt(axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2)
    mesh = Mesh(*MarchingCubes(device, origin=[-1.25] * 3, spacing=2.5 / 31).run(field, 1.0))
    assert np.linalg.det(mesh.vertices[mesh.triangles]).sum() / 6 == pytest.approx(4 / 3 * np.pi, rel=0.01)
    for name in ("a.obj", "a.ply", "a.stl"):
        mesh.save(tmp_path / name)
        again = Mesh.load(tmp_path / name)
        np.testing.assert_array_equal(again.vertices[again.triangles], mesh.vertices[mesh.triangles])


def test_sampling_and_noise(device):
    places = np.stack(np.meshgrid(*[np.arange(3, dtype=np.float32)] * 3, indexing="ij"), -1)
    grid, points, out = device.array_from(places, um.Float3), device.buffer_from(POINTS), device.buffer(um.Float3, 80)

    @um.kernel
    def probe():
        i = um.dispatch_id().x
        out[i] = trilinear(grid, points[i])
        slopes = um.jacobian(lambda point: curl_noise(point, 3), points[i])
        divergence = slopes[0].x + slopes[1].y + slopes[2].z
        out[40 + i] = um.Float3(gradient_noise(points[i].floor()), divergence, gradient_noise(points[i]))

    device.compile(probe).dispatch(40)
    sampled, noise = np.split(out.to_numpy(), 2)
    np.testing.assert_allclose(sampled, POINTS.clip(0, 2), atol=1e-6)
    assert np.abs(noise[:, :2]).max() < 1e-4 and 0.1 < noise[:, 2].std() < 0.4


def test_mistakes_are_named(device, tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nf 1 1 2\n")
    for error, words, mistake in [
        (um.FileError, "a.obj: line 2: the index 2 is out of range", lambda: Mesh.load(tmp_path / "a.obj")),
        (um.InvalidError, "names vertex 7", lambda: SurfaceTree(device, CORNERS[:7], TRIANGLES)),
        (TypeError, "`vertices` must have a shape that ends in", lambda: Mesh(CORNERS[:, :2])),
        (TypeError, "three axes", lambda: MarchingCubes(device).run(CORNERS)),
    ]:
        with pytest.raises(error, match=words):
            mistake()


@pytest.mark.parametrize(("ending", "last"), [("\n", "\r\n"), ("\r\n", "\n"), ("\r", "\r")])
def test_a_binary_ply_has_as_many_rows_as_it_says(tmp_path, ending, last):
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        "element vertex 8",
        *(f"property float {axis}" for axis in "xyz"),
    ]
    data = (ending.join([*lines, "end_header"]) + last).encode() + CORNERS.tobytes()
    (tmp_path / "whole.ply").write_bytes(data)
    assert Mesh.load(tmp_path / "whole.ply").vertices.tolist() == CORNERS.tolist()
    (tmp_path / "longer.ply").write_bytes(data + CORNERS[0].tobytes())
    with pytest.raises(um.FileError, match="more rows than its header says"):
        Mesh.load(tmp_path / "longer.ply")


def test_an_stl_that_is_cut_anywhere_is_refused(tmp_path):
    facet = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
    text, path = f"solid a\n{facet}{facet}endsolid", tmp_path / "cut.stl"
    for length in range(len(text)):
        path.write_text(text[:length])
        with pytest.raises(um.FileError):
            Mesh.load(path)
    path.write_text(text)
    assert len(Mesh.load(path).triangles) == 2
