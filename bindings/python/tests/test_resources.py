"""Devices, and buffers and arrays on the host's side."""

import random

import numpy as np
import pytest
import umbel as um
from numpy.testing import assert_array_equal


@um.struct
class Particle:
    position: um.Float3
    alive: um.Bool
    mass: um.Float


def particles(count):
    values = np.zeros(count, um.dtype_of(Particle))
    values["position"] = np.arange(3 * count).reshape(count, 3)
    values["alive"], values["mass"] = np.arange(count) % 2, np.arange(count) / 4
    return values


def test_devices_open_by_name_with_options():
    device = um.Device("reference", validate=True, cache_dir="off")
    assert device.validates() and device.info().kind == um.DeviceKind.Interpreter
    assert repr(device) == "Device('reference')" and len(device.info().limits.block_size) == 3
    with pytest.raises(um.UnavailableError, match="abacus"):
        um.Device("abacus")
    with pytest.raises(ValueError, match="thraeds"):
        um.Device("cpu", thraeds=2)


def test_best_follows_the_variable(monkeypatch):
    monkeypatch.setenv("UMBEL_DEVICE", "reference")
    assert um.Device.best().info().id == "reference"


def test_each_back_end_has_devices_or_a_reason():
    found = {backend.name: backend for backend in um.backends()}
    assert [info.id for info in found["cpu"].devices] == ["cpu"]
    assert all(bool(backend.devices) != bool(backend.reason) for backend in found.values())


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_an_array_keeps_its_type(device, dtype):
    values = np.arange(7).astype(dtype)
    assert_array_equal(device.buffer_from(values).to_numpy(), values, strict=True)


def test_types_come_from_the_values(device):
    assert device.buffer_from([1.5, 2]).element is um.Float
    assert device.buffer_from(range(3)).element is um.Int
    assert device.buffer_from([(1.0, 2.0, 3.0)]).element is um.Float3
    assert device.buffer_from(np.zeros((5, 4, 4), "f4")).element is um.Float4x4
    assert device.array_from(np.zeros((5, 3), "f4")).shape == (5, 3)
    assert device.array_from(np.zeros((5, 3), "f4"), um.Float3).shape == (5,)
    assert device.buffer_from([um.UInt2(1, 2)]).to_numpy().tolist() == [[1, 2]]
    assert device.buffer_from([], um.Float3).to_numpy().shape == (0, 3)
    assert device.buffer_from([0.1], np.float64)[0] == 0.1


def test_any_layout_goes_up_and_down(device):
    whole = np.arange(60, dtype="f4").reshape(6, 10)
    for view in [whole.T, whole[::-2, 1::3], whole.astype(">f4"), np.broadcast_to(whole[0], (4, 10))]:
        array = device.array_from(view)
        assert_array_equal(np.asarray(array), view)
        out = np.zeros(view.shape[::-1], view.dtype).T
        array.read(out)
        assert_array_equal(out, view)


@pytest.mark.parametrize(
    "values, words",
    [
        (np.zeros((2, 3)), "dtype float32, but has float64"),
        (list(np.zeros((2, 3))), "dtype float32, but has float64"),
        (np.zeros((2, 3), "i4"), "but has int32"),
        (np.zeros((2, 4), "f4"), r"ends in \(3,\)"),
        (np.zeros((3, 3), "f4"), r"shape \(2, 3\)"),
        ([[1, 2, 3], [4]], "not an array"),
        ("text", "must hold numbers"),
        (None, "must hold numbers"),
    ],
)
def test_wrong_values_are_named(device, values, words):
    with pytest.raises(TypeError, match=f"`values`.*{words}"):
        device.buffer(um.Float3, 2).write(values)


def test_numbers_are_not_changed_to_fit(device):
    for values in ([1.5], [-1], [2**32]):
        with pytest.raises(TypeError, match="`values`"):
            device.buffer_from(values, um.UInt)
    with pytest.raises(TypeError, match="`value`"):
        device.buffer(um.UInt, 1).fill(-1)


def test_a_wrong_output_is_named(device):
    buffer, frozen = device.buffer(um.Float, 2), np.zeros(2, "f4")
    frozen.flags.writeable = False
    for out in (np.zeros(2), np.zeros(3, "f4"), frozen, [0, 0]):
        with pytest.raises(TypeError, match="`out`"):
            buffer.read(out)


def test_impossible_sizes_are_refused(device):
    with pytest.raises(ValueError, match="`length`"):
        device.buffer(um.Float, -1)
    with pytest.raises(TypeError, match="`length`"):
        device.buffer(um.Float, 2.0)
    for make in (device.buffer, device.soa_buffer, device.array):
        with pytest.raises(um.UnsupportedError, match="limit"):
            make(um.Float, 2**40)
    with pytest.raises(um.UnsupportedError, match="bytes"):
        device.byte_buffer(2**32)
    with pytest.raises(ValueError, match="1 to 4 axes"):
        device.array(um.Float, (1,) * 5)
    with pytest.raises(TypeError, match="cannot be called; use `device.buffer`"):
        um.Buffer([1.0])


def test_structs_go_by_their_fields_names(device):
    values = particles(5)
    packed = np.zeros(5, [("mass", "f4"), ("alive", "?"), ("position", "f4", 3)])
    for name in packed.dtype.names:
        packed[name] = values[name]
    buffer = device.buffer_from(packed, Particle)
    assert_array_equal(buffer.to_numpy(), values)
    buffer[1] = Particle(mass=9.0)
    buffer[2:4] = [Particle(mass=7.0), ((1, 2, 3), True, 8.0)]
    buffer.read(packed)
    assert packed["mass"].tolist() == [0, 9, 7, 8, 1]
    assert_array_equal(device.buffer_from(packed).to_numpy()["position"], packed["position"])
    with pytest.raises(TypeError, match="`values` must have the dtype"):
        device.buffer_from(np.zeros(1, [("mass", "f8"), ("alive", "?"), ("position", "f4", 3)]), Particle)


def test_a_struct_lies_as_rusts_does(device):
    @um.struct
    class Body:
        mass: um.Float
        colours: um.FixedArray[um.FloatQuat, 2]
        plain: um.FixedArray[um.Float, 3]
        skew: um.Float4x3

    dtype = um.dtype_of(Body)
    assert [dtype.fields[name][1] for name in dtype.names] == [0, 16, 48, 60] and dtype.itemsize == 112
    device.buffer(um.Instance, 1).copy_from(device.buffer(um.dtype_of(um.Instance), 1))
    assert device.buffer_from(np.zeros(1, [("mass", "f4"), ("colour", "f4", 4)])).dtype.itemsize == 20


def test_indexing_is_numpys(device):
    rng = random.Random(1)

    def part(extent):
        if rng.random() < 0.25:
            return rng.randrange(-extent, extent)
        ends = [rng.choice([None, rng.randint(-extent - 2, extent + 2)]) for _ in range(2)]
        return slice(*ends, rng.choice([None, 1, 2, 3, -1, -2, 10**30]))

    for shape in [(9,), (4, 5), (3, 4, 5)] * 40:
        expected = np.arange(np.prod(shape), dtype="i4").reshape(shape)
        ours = device.buffer_from(expected) if len(shape) == 1 else device.array_from(expected)
        key = [part(extent) for extent in shape]
        if rng.random() < 0.4:
            start = rng.randrange(len(key))
            key[start : start + rng.randint(1, 2)] = [...]
        key = tuple(key)
        assert_array_equal(np.asarray(ours[key]), expected[key], strict=True, err_msg=str(key))
        ours[key] = expected[key] = -expected[key]
        assert_array_equal(ours.to_numpy(), expected, err_msg=str(key))


def test_views_share_memory(device):
    buffer = device.buffer_from(range(12))
    grid = buffer.reshape(3, -1)
    grid.T[1] = 0
    grid[0] = grid.reverse(0).index_axis(0, 0)
    assert buffer.to_numpy().tolist() == [8, 0, 10, 11, 4, 0, 6, 7, 8, 0, 10, 11]
    assert isinstance(buffer[2:5], um.Buffer) and isinstance(buffer[::2], um.Array)
    assert (len(grid), grid.len(), grid[1:].flatten().shape) == (3, 12, (8,))
    assert grid.reshape((2, 3, 2)).transpose(1, 2, 0).shape == (3, 2, 2)
    assert repr(grid) == f"Array(3 x 4 of Int on {device.info().id})"
    with pytest.raises(ValueError, match="not in order"):
        grid.T.flatten()
    with pytest.raises(ValueError, match="does not lie in 12"):
        buffer.slice(5, 13)
    with pytest.raises(IndexError, match="axis 1, index 4"):
        grid[0, 4]
    with pytest.raises(TypeError, match="list"):
        grid[[0, 1]]
    with pytest.raises(TypeError, match="`source`"):
        grid.copy_from(grid.T)
    with pytest.raises(ValueError, match="another device"):
        buffer.copy_from(um.Device("reference").buffer(um.Int, 12))


def test_a_structure_of_arrays_has_whole_elements(device):
    values = particles(21)
    soa = device.soa_buffer_from(values, Particle)
    assert_array_equal(soa.column("position", 1).to_numpy(), values["position"][:, 1])
    soa.column("mass").fill(2.0)
    soa[:3] = soa[18:]
    soa[5:7] = Particle(alive=True)
    values["mass"], values[5:7] = 2.0, (0, True, 0)
    values[:3] = values[18:]
    assert_array_equal(soa.to_numpy(), values)
    assert soa[-1] == values[-1] and soa[4:4].to_numpy().shape == (0,)
    with pytest.raises(ValueError, match="one scalar"):
        soa.column("position")

    @um.kernel
    def weigh(given: um.Soa[Particle]):
        i = um.dispatch_id().x
        given[i].mass = soa[i].position.z

    device.compile(weigh).dispatch(len(soa), soa)
    assert_array_equal(soa.column("mass").to_numpy(), values["position"][:, 2])


def test_a_byte_buffer_holds_any_type(device):
    data = device.byte_buffer_from(b"abcde" + bytes(10))
    data.write(8, [1.5, 2.5])
    assert (len(data), data.to_numpy(count=5).tobytes()) == (16, b"abcde")
    assert data.to_numpy(um.Float, 8).tolist() == [1.5, 2.5]
    floats = device.buffer(um.Float, 1)
    data.copy_to_buffer(12, floats)
    data.copy_from_buffer(0, floats)
    assert data.words()[0] == np.float32(2.5).view("u4")
    with pytest.raises(ValueError, match="do not lie"):
        data.to_numpy(um.Float, 8, 2**60)


def test_a_kernel_chooses_among_bindless_slots(device):
    slots = device.bindless_array(3)
    slots[0], slots[2] = device.buffer_from([1.0]), device.buffer_from([3.0])

    @um.kernel
    def gather(out: um.Buffer[um.Float]):
        i = um.dispatch_id().x
        out[i] = slots.capture().buffer(um.Float, 2 * i)[0]

    out, shader = device.buffer(um.Float, 2), device.compile(gather)
    shader.dispatch(2, out)
    assert list(out) == [1, 3]
    del slots[2]
    shader.dispatch(2, out)
    with pytest.raises(um.Fault, match="slot 2, which is empty"):
        device.wait()
    with pytest.raises(TypeError, match="`resource`"):
        slots.set(1, np.zeros(1))


def test_rays_meet_a_mesh_that_is_refitted(device):
    vertices, scene = device.buffer_from([(-1.0, -1, 2), (3, -1, 2), (-1, 3, 2)]), device.acceleration_structure()
    mesh = scene.add_mesh(vertices, [(0, 1, 2)])
    scene.build([um.Instance(geometry=mesh)])

    @um.kernel
    def depth(scene: um.Accel, out: um.Buffer[um.Float]):
        out[0] = scene.closest_hit(um.Ray(um.Float3(0, 0, 0), um.Float3(0, 0, 1)), 0xFF).t

    out, shader = device.buffer(um.Float, 2), device.compile(depth)
    shader.dispatch(1, scene, out[:1])
    vertices.write(vertices.to_numpy() * np.float32(2))
    scene.refit([mesh])
    shader.dispatch(1, scene, out[1:])
    assert list(out) == [2, 4]
    with pytest.raises(TypeError, match="`triangles`.*uint32"):
        scene.add_mesh(vertices, np.array([[0, 1, 2]]))
    scene.set_mesh(mesh, vertices, [(0, 1, 3)])
    with pytest.raises(ValueError, match="3"):
        scene.build([um.Instance(geometry=mesh)])
