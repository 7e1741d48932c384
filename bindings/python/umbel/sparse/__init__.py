"""Sparse matrices on a device, and iterative solvers for them or for a kernel."""

from ._matrix import SparseMatrix
from ._solver import LinearOperator, Outcome, Preconditioner, Report, Solver

__all__ = ["LinearOperator", "Outcome", "Preconditioner", "Report", "Solver", "SparseMatrix"]
