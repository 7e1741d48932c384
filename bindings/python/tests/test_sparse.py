"""Matrices, files and solves against SciPy's."""

import numpy as np
import pytest
import umbel as um
from umbel.sparse import LinearOperator, Outcome, Preconditioner, Solver, SparseMatrix

sp = pytest.importorskip("scipy.sparse")
io, linalg = pytest.importorskip("scipy.io"), pytest.importorskip("scipy.sparse.linalg")


def random(shape, seed, dtype=np.float32):
    return sp.random(*shape, density=0.15, random_state=seed, dtype=dtype)


def system(skew, dtype):
    line = sp.diags([-1 - skew, 2.0, -1 + skew], [-1, 0, 1], shape=(9, 9))
    return (sp.kronsum(line, line) + sp.diags(np.linspace(0.1, 5, 81))).astype(dtype).tocsr()


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.to_scipy().toarray(), theirs.toarray(), rtol=1e-5)


def test_exchange_and_products(device):
    a, b = random((12, 18), 0), random((18, 8), 1)
    twice = [np.tile(part, 2) for part in (a.row, a.col, a.data)]
    assert_same(SparseMatrix.from_triplets(device, a.shape, *twice), 2 * a)
    for left, right in [(a, b.tocsc()), (a.tobsr((2, 3)), b.tobsr((3, 4)))]:
        ours = SparseMatrix.from_scipy(device, left)
        assert ours.to_scipy().format == ("bsr" if left.format == "bsr" else "csr")
        assert_same(ours.transpose(), a.T)
        assert_same(ours @ SparseMatrix.from_scipy(device, right), a @ b)
        x = np.arange(18, dtype=np.float32)
        np.testing.assert_allclose((ours @ x).to_numpy(), a @ x, rtol=1e-5)
    assert_same(ours.reassemble([], [], []), 0 * a)


def test_files_agree_with_scipy(device, tmp_path):
    path, a = tmp_path / "a.mtx", random((7, 7), 2)
    for theirs in (a, a + a.T, a - a.T, (a + a.T).toarray()):
        io.mmwrite(path, theirs)
        ours = SparseMatrix.load(device, path)
        assert_same(ours, sp.coo_matrix(theirs))
        ours.save(path)
        assert_same(ours, sp.coo_matrix(io.mmread(path)))


@pytest.mark.parametrize(("method", "skew"), [("cg", 0.0), ("bicgstab", 0.4)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_solves_match_scipy(device, method, skew, dtype, tolerance):
    a, b = system(skew, dtype), np.random.default_rng(3).normal(size=81).astype(dtype)
    ours, solver = SparseMatrix.from_scipy(device, a), getattr(Solver, method)(device, tolerance=tolerance)
    exact = linalg.spsolve(a.astype(np.float64), b.astype(np.float64))
    for preconditioner, size in [(None, 0), (Preconditioner.Jacobi, 1), (Preconditioner.BlockJacobi(3), 3)]:
        x, solver.preconditioner = device.buffer_from(0 * b), preconditioner
        report = solver.solve(ours, b, x)
        np.testing.assert_allclose(x.to_numpy(), exact, atol=20 * tolerance)

        steps, inverse = [], None
        if size:
            blocks = [a[at : at + size, at : at + size].toarray() for at in range(0, 81, size)]
            inverse = sp.block_diag(np.linalg.inv(blocks))
        getattr(linalg, method)(a, b, rtol=tolerance, M=inverse, callback=steps.append)
        assert abs(report.iterations - len(steps)) <= 2 and report.residual <= tolerance


def test_gradients_match_scipys_adjoint(device):
    a, b = system(0.4, np.float32), np.linspace(-1, 2, 81, dtype=np.float32)
    ours, right, x = SparseMatrix.from_scipy(device, a), device.buffer_from(b), device.buffer_from(0 * b)
    tape = um.Tape(device)
    tape.watch(right)
    tape.watch(ours.values())
    Solver.bicgstab(device, tolerance=1e-6).record(tape, ours, right, x)
    gradients, adjoint, places = tape.backward(x), linalg.spsolve(a.T.tocsr(), np.ones(81, np.float32)), a.tocoo()
    np.testing.assert_allclose(gradients.of(right).to_numpy(), adjoint, atol=1e-4)
    by_values = -adjoint[places.row] * linalg.spsolve(a, b)[places.col]
    np.testing.assert_allclose(gradients.of(ours.values()).to_numpy(), by_values, atol=1e-4)


@um.kernel
def ring(weights: um.Buffer[um.Float], x: um.Buffer[um.Float], y: um.Buffer[um.Float]):
    i, n = um.dispatch_id().x, x.len()
    y[i] = weights[i] * x[i] - x[(i + 1) % n] - x[(i + n - 1) % n]


def test_a_kernel_is_an_operator(device):
    weights, x, shader = device.buffer_from([3.0, 4.0, 5.0, 6.0]), device.buffer(um.Float, 4), device.compile(ring)
    operator = LinearOperator(
        4,
        lambda x, y: shader.dispatch(4, weights, x, y),
        diagonal=weights,
        record=lambda tape, x, y: shader.record(tape, 4, weights, x, y),
    )
    solver = Solver.cg(device, tolerance=1e-6, preconditioner=Preconditioner.Jacobi)

    def record(tape):
        solver.record(tape, operator, [-3.0, 4.0, 9.0, 20.0], x)
        return x

    assert um.check_gradient(weights, 2e-2, record).error < 2e-3
    solver.solve(operator, [-3.0, 4.0, 9.0, 20.0], x)
    np.testing.assert_allclose(x.to_numpy(), [1, 2, 3, 4], atol=1e-4)
    with pytest.raises(ZeroDivisionError):
        Solver.cg(device).solve(LinearOperator(4, lambda x, y: 1 / 0), weights, x)


def test_mistakes_are_named(device):
    a, x = SparseMatrix.from_scipy(device, system(0.0, np.float32)), device.buffer(um.Float, 81)
    solver, b = Solver.cg(device, max_iterations=2), np.ones(81, np.float32)
    report = solver.attempt(a, b, x)
    assert (report.outcome, report.iterations) == (Outcome.OutOfIterations, 2)
    for error, words, mistake in [
        (um.InvalidError, "did not converge", lambda: solver.solve(a, b, x)),
        (um.InvalidError, "right side of 80", lambda: solver.solve(a, b[1:], x)),
        (TypeError, "`b` must have the dtype float32", lambda: solver.solve(a, np.ones(81), x)),
        (um.InvalidError, "entry 1 is at row 81", lambda: a.reassemble([0, 81], [0, 0], [1, 2])),
        (um.InvalidError, "`rows` holds -1", lambda: a.reassemble(np.array([-1]), [0], [1])),
        (TypeError, "float32 or float64, not int", lambda: SparseMatrix.from_scipy(device, sp.eye(2, dtype=int))),
        (um.FileError, "gone.mtx", lambda: SparseMatrix.load(device, "gone.mtx")),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_a_symmetric_file_lists_one_triangle(device, tmp_path):
    (tmp_path / "both.mtx").write_text("%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 2 3\n2 1 3\n")
    with pytest.raises(um.FileError, match="line 4: .* has both"):
        SparseMatrix.load(device, tmp_path / "both.mtx")
