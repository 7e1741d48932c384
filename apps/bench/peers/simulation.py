"""Times mesh queries against Warp's CPU device, and conjugate gradients against SciPy, and compares the answers.

pip install warp-lang scipy
python apps/bench/peers/simulation.py target/release/umbel-bench
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import warp as wp
from numpy.typing import NDArray

Array = NDArray[Any]


def run_umbel(
    program: str, workload: str, params: dict[str, Any], inputs: dict[str, Array], output: str
) -> tuple[float, Array]:
    """The best time of a workload, and its output."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "params.json").write_text(json.dumps({"budget_s": 60, **params}))
        for key, array in inputs.items():
            np.save(folder / key, array)
        subprocess.run([program, workload, name], check=True, env={**os.environ, "UMBEL_DEVICE": "cpu"})
        return min(json.loads((folder / "timing.json").read_text())["runs_s"]), np.load(folder / f"{output}.npy")


def best_time(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def report(name: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{name}: Umbel {ours:.3f} s, {peer} {theirs:.3f} s, ratio {theirs / ours:.2f}", flush=True)


def bumpy_ring(side: int) -> tuple[Array, Array]:
    """A closed mesh of 2 * side * side triangles."""
    u, v = np.meshgrid(*[np.arange(side)] * 2, indexing="ij")
    around, across = 2 * np.pi * u / side, 2 * np.pi * v / side
    tube = 0.3 + 0.05 * np.sin(7 * around) * np.cos(5 * across) + 0.01 * np.sin(31 * around + 17 * across)
    reach = 0.7 + tube * np.cos(across)
    vertices = np.stack([reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)], -1)
    a, b, c, d = ((u + i) % side * side + (v + j) % side for i, j in [(0, 0), (1, 0), (1, 1), (0, 1)])
    return vertices.reshape(-1, 3).astype(np.float32), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3).astype(np.uint32)


def closest(mesh: Any, points: Any, distances: Any) -> None:
    i = wp.tid()
    found = wp.mesh_query_point_no_sign(mesh, points[i], 1.0e6)
    distances[i] = wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - points[i])


def signed(mesh: Any, points: Any, distances: Any) -> None:
    i = wp.tid()
    found = wp.mesh_query_point_sign_winding_number(mesh, points[i], 1.0e6)
    distances[i] = found.sign * wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - points[i])


def queries(program: str, count: int, runs: int) -> None:
    wp.config.log_level = wp.LOG_WARNING
    rng, (vertices, triangles) = np.random.default_rng(0), bumpy_ring(224)
    arrays = wp.array(vertices, wp.vec3, device="cpu"), wp.array(triangles.ravel().astype(np.int32), device="cpu")
    mesh = wp.Mesh(*arrays, support_winding_number=True)
    scattered = rng.uniform(1.2 * vertices.min(0), 1.2 * vertices.max(0), (count, 3)).astype(np.float32)
    near = (vertices[rng.integers(len(vertices), size=count)] + rng.normal(0, 0.01, (count, 3))).astype(np.float32)
    for name, function, points in [
        ("closest points, all over the box", closest, scattered),
        ("closest points, near the surface", closest, near),
        ("signed distances, all over the box", signed, scattered[: count // 4]),
    ]:
        inputs = {"vertices": vertices, "triangles": triangles, "points": points}
        params = {"runs": runs, "signed": function is signed}
        ours, found = run_umbel(program, "closest_point", params, inputs, "distances")

        arguments = [mesh.id, wp.array(points, wp.vec3, device="cpu"), wp.zeros(len(points), float, device="cpu")]
        kernel = wp.overload(wp.kernel(function), [wp.uint64, wp.array(dtype=wp.vec3), wp.array(dtype=float)])
        launch = wp.launch(kernel, len(points), arguments, device="cpu", record_cmd=True)
        theirs = best_time(launch.launch, runs)
        np.testing.assert_allclose(found, arguments[2].numpy(), rtol=0, atol=1e-5)
        report(f"{len(points):,} {name}", ours, "Warp", theirs)


def poisson(program: str, side: int, runs: int) -> None:
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    a = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line, format="csr")
    b, tolerance = np.random.default_rng(0).normal(size=side**3), 1e-6
    inputs = {"offsets": a.indptr.astype(np.uint32), "columns": a.indices.astype(np.uint32), "values": a.data, "b": b}
    ours, x = run_umbel(program, "conjugate_gradients", {"runs": runs, "tolerance": tolerance}, inputs, "x")

    answers = []
    theirs = best_time(lambda: answers.append(scipy.sparse.linalg.cg(a, b, rtol=tolerance)[0]), runs)
    np.testing.assert_allclose(x, answers[0], rtol=0, atol=1e-8 * np.abs(x).max())
    report(f"conjugate gradients on {side}^3 unknowns", ours, "SciPy", theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", help="the path of umbel-bench")
    parser.add_argument("--queries", type=int, default=1_000_000, help="the number of points, or 0 to skip them")
    parser.add_argument("--side", type=int, default=128, help="the side of the Poisson problem, or 0 to skip it")
    parser.add_argument("--runs", type=int, default=2, help="each time is the best of this many")
    options = parser.parse_args()
    if options.queries:
        queries(options.program, options.queries, options.runs)
    if options.side:
        poisson(options.program, options.side, options.runs)


if __name__ == "__main__":
    main()
