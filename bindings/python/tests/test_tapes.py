"""Tapes, optimisers and the check of a gradient."""

import numpy as np
import pytest
import umbel as um


@um.kernel
def square(values: um.Buffer[um.Float], scale: um.Float, out: um.Buffer[um.Float]):
    i = um.dispatch_id().x
    out[i] = scale * values[i] * values[i]


@pytest.mark.parametrize("budget", [None, 1 << 20])
def test_gradients_by_buffers_and_variables(device, budget):
    values, middle, out = device.buffer_from([1.0, 2.0]), device.buffer(um.Float, 2), device.buffer(um.Float, 2)
    tape = um.Tape(device) if budget is None else um.Tape.with_budget(device, budget)
    tape.watch(values)
    scale = tape.variable(3.0)
    device.compile(square).record(tape, 2, values, scale, middle)
    tape.copy(middle[::-1], out)
    gradients = tape.backward_with(out, device.buffer_from([10.0, 1.0]))
    assert list(gradients.of(values)) == [6, 120] and gradients.of(scale) == 41
    with pytest.raises(um.InvalidError, match="used up"):
        tape.backward(out)
    with pytest.raises(um.InvalidError, match="did not watch"):
        gradients.of(out)


def test_gradients_pass_through_mips(device):
    image, tape = device.image(um.Format.R32Float, (2, 2), levels=2), um.Tape(device)
    tape.watch(image)
    tape.generate_mips(image)
    assert tape.backward(image.level(1)).of(image).to_numpy()[..., 0].tolist() == [[0.25] * 2] * 2
    with pytest.raises(TypeError, match="`input`"):
        um.Tape(device).watch(np.zeros(2, "f4"))


def test_optimisers_take_their_steps(device):
    values, slope = device.buffer_from([1.0, 2.0]), device.buffer_from([4.0, -8.0])
    descent = um.Optimiser.sgd(values, 0.5, momentum=0.5)
    descent.step(slope)
    descent.set_rate(0.25)
    descent.step(slope)
    assert list(values) == [-2.5, 9]
    um.Optimiser.adam(values, 0.5).step(slope)
    assert list(values) == pytest.approx([-3, 9.5])


def test_a_check_tells_right_from_wrong(device):
    @um.kernel
    def half_seen(values: um.Buffer[um.Float], scale: um.Float, out: um.Buffer[um.Float]):
        i = um.dispatch_id().x
        out[i] = scale * values[i] * um.detach(values[i])

    values, out = device.buffer_from([1.0, 2.0]), device.buffer(um.Float, 2)

    def check(kernel):
        shader = device.compile(kernel)
        return um.check_gradient(values, 0.125, lambda tape: shader.record(tape, 2, values, 1.0, out) or out)

    assert check(square).error < 1e-6
    assert check(half_seen) == um.GradientCheck(error=0.5, element=1, offset=0, derivative=2, difference=4)
    with pytest.raises(ZeroDivisionError):
        um.check_gradient(values, 0.125, lambda tape: 1 / 0)
    assert list(values) == [1, 2]
