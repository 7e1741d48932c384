"""PyTorch's tensors as arguments, and kernels as its functions."""

import pytest
import umbel as um
from umbel import Array2, Buffer, Double, Double3, Float, Int

torch = pytest.importorskip("torch")

from umbel.torch import function


@um.kernel
def wave(x: Buffer[Double], w: Buffer[Double], y: Buffer[Double], gain: Double = 1.0):
    i = um.dispatch_id().x
    value = x[i]
    for _ in range(3):
        value = (w[i] * value).sin() if value > 0 else value * value
    y[i] = gain * value


@um.kernel
def product(a: Array2[Double], b: Array2[Double], out: Array2[Double]):
    at = um.dispatch_id().xy
    for k in range(a.shape[1]):
        out[at] += a[at.x, k] * b[k, at.y]


def random(*shape):
    return torch.randn(
        *shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape))
    ).requires_grad_()


def test_tensors_go_straight_in(device):
    @um.kernel
    def count(grid: Array2[Float]):
        at = um.dispatch_id().xy
        grid[at] += Float(10 * at.x + at.y)

    grid = torch.zeros(2, 4)
    count.dispatch((2, 2), grid.T[::2], stream=device.default_stream())
    assert grid.tolist() == [[0, 0, 10, 0], [1, 0, 11, 0]]
    for wrong, words in [
        (grid.double(), "dtype"),
        (grid.bfloat16(), "DLPack"),
        (grid.clone().requires_grad_(), "detach"),
    ]:
        with pytest.raises(TypeError, match=f"`grid`.*{words}"):
            count.dispatch((2, 2), wrong)


def test_gradcheck_with_tensors_and_a_value():
    apply = function(wave).apply
    x, w, gain = random(2, 3), random(6), torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    assert apply(x, w).shape == (2, 3) and torch.equal(apply(x, w, 2.0), 2 * apply(x, w))
    assert torch.autograd.gradcheck(apply, (x, w, gain))
    assert torch.autograd.gradcheck(lambda x: apply(x.T, x, gain.detach()), (x,))
    assert not apply(x.detach(), w.detach()).requires_grad


def test_an_output_of_another_shape_agrees_with_torch():
    apply = function(product, outputs={"out": lambda a, b: (len(a), b.shape[1])}).apply
    a, b = random(3, 4), random(4, 2)
    torch.testing.assert_close(apply(a, b), a @ b)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (a, b)) for y in (apply(a, b), a @ b)))


def test_vectors_sums_and_several_results():
    @um.kernel
    def measure(points: Buffer[Double3], total: Buffer[Double], signs: Buffer[Int], ones: Buffer[Double]):
        i = um.dispatch_id().x
        total[0].fetch_add(points[i].length())
        signs[i], ones[i] = Int(points[i].x > 0), 1
        points[i] = points[i].normalize()

    apply = function(measure, outputs={"total": 1, "signs": "points", "ones": "points"}).apply
    points = random(5, 3)
    directions, total, signs, _ = apply(points)
    torch.testing.assert_close(
        (directions, total[0]), (points / points.norm(dim=1, keepdim=True), points.norm(dim=1).sum())
    )
    assert signs.tolist() == (points[:, 0] > 0).tolist() and not signs.requires_grad
    assert torch.autograd.gradcheck(lambda at: [y for y in apply(at) if y.is_floating_point()], (points,))


def test_it_runs_on_any_device(device):
    @um.kernel
    def cube(x: Buffer[Float], y: Buffer[Float]):
        y[um.dispatch_id().x] = x[um.dispatch_id().x] ** 3

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    function(device.compile(cube)).apply(x).sum().backward()
    assert x.grad.tolist() == [3, 12]


def test_mistakes_are_named():
    apply, x = function(wave).apply, random(3)
    with pytest.raises(TypeError, match="`w` must have the dtype float64"):
        apply(x, x.float())
    with pytest.raises(TypeError, match="takes the inputs"):
        apply(x)
    with pytest.raises(um.Fault, match="index 2 of `w`"):
        apply(x, x[:2])
    y = apply(changed := x * 1, x)
    changed += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()
