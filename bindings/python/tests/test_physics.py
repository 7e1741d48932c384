import pickle
import signal
import threading

import numpy as np
import pytest
import umbel as um
from umbel.physics import WORLD, Body, Constraint, Density, Fluid, FluidSettings, Kind, Solver

both = pytest.mark.parametrize("precision, tolerance", [(um.Float, 1e-5), (um.Double, 1e-12)])


@both
def test_density_is_the_sum_over_all_pairs(device, precision, tolerance):
    rng, h, dtype = np.random.default_rng(1), 0.2, um.dtype_of(precision)
    positions, masses = rng.random((200, 3), dtype), 1 + rng.random(200, dtype)
    density, densities = (
        Density(device, 200, h, precision=precision).on(device.create_stream()),
        device.buffer(precision, 200),
    )
    density.run(positions, masses, densities)
    q = np.linalg.norm(positions[:, None] - positions.astype(float), axis=2) / h
    spline = (np.maximum(2 - q, 0) ** 3 - 4 * np.maximum(1 - q, 0) ** 3) / (4 * np.pi * h**3)
    np.testing.assert_allclose(densities.to_numpy(), spline @ masses, rtol=tolerance)
    np.testing.assert_array_equal(density.grid().positions().to_numpy(), positions[density.grid().order().to_numpy()])
    masses[20] = 0
    with pytest.raises(ValueError, match="mass of particle 20"):
        density.run(positions, masses, densities)
    with pytest.raises(ValueError, match="only its `Density`"):
        density.grid().build(positions)


def test_a_drop_falls_to_the_floor_and_ctrl_c_ends_a_long_advance(device):
    settings = FluidSettings.water(0.1, 1)
    settings.gravity, settings.walls = (0, -2, 0), [(-1, 0, -1), (1, np.inf, 1)]
    fluid, positions = Fluid(device, 1, settings), device.buffer_from([[0.0, 1.0, 0.0]])
    velocities = device.buffer(um.Float3, 1)
    fluid.advance(positions, velocities, [1.0], 10 * settings.time_step())
    np.testing.assert_allclose(velocities.to_numpy(), [[0, -20 * settings.time_step(), 0]], rtol=1e-5)
    np.testing.assert_allclose(fluid.densities().to_numpy(), 1 / (np.pi * 0.11**3), rtol=1e-5)
    with pytest.raises(TypeError, match="`velocities` must be a Buffer"):
        fluid.advance(positions, np.zeros((1, 3), np.float32), [1.0], 1)
    if device.info().id == "cpu":
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            fluid.advance(positions, velocities, [1.0], 9e6 * settings.time_step())
        fluid.advance(positions, velocities, [1.0], settings.time_step())


@both
def test_a_contact_stops_a_fall_and_slows_a_slide(device, precision, tolerance):
    floor = Constraint[precision].contact([WORLD, 0], np.zeros((2, 3)), (0, 1, 0), 0.5)
    assert floor.kind == Kind.Contact and pickle.loads(pickle.dumps(floor)) == floor
    motor = Constraint[precision].angular([WORLD, 0], (0, 0, 1)).with_target((3, 0, 0))
    bodies = device.buffer_from([Body[precision](velocity=(4, -2, 0), mass=3, inverse_inertia=np.eye(3))])
    impulses, solver = device.buffer(type(floor.target), 2), Solver(device, precision=precision)
    solver.max_iterations = 8
    report = solver.solve(bodies, [floor, motor], impulses)
    assert (report.iterations, report.colours) == (8, 2) and report.residual < tolerance
    (body,) = bodies.to_numpy()
    np.testing.assert_allclose([body["velocity"], body["angular_velocity"]], [(3, 0, 0), (0, 0, 3)], atol=tolerance)
    with pytest.raises(ValueError, match="constraint 1 is on a body that does not exist"):
        solver.solve(bodies, [floor, floor.replace(bodies=[0, 7])], impulses)
