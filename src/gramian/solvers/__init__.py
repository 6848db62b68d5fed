"""Algorithms for the one objective. `solve` and `solve_path` choose among them."""

from gramian.solvers.choose import SOLVERS, prepare_path, solve, solve_path, works_from_gram
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.solution import Solution, Status

__all__ = [
    "SOLVERS",
    "Problem",
    "Settings",
    "Solution",
    "Status",
    "prepare_path",
    "solve",
    "solve_path",
    "works_from_gram",
]
