"""The one place where a method is chosen: first shrink the problem, then pick a solver for it."""

from collections.abc import Iterator, Sequence
from functools import partial

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import MOST_COEFFICIENTS, Source
from gramian.losses import Loss, Pinball
from gramian.penalty import no_penalty
from gramian.solvers.bounded_squares import bounded_squares
from gramian.solvers.conjugate_gradients import ConjugateGradients
from gramian.solvers.coordinate_descent import CoordinateDescent
from gramian.solvers.dependence import without_dependence
from gramian.solvers.gram_lasso import gram_lasso
from gramian.solvers.halves import in_halves
from gramian.solvers.hessian import Hessian, hessian_cost
from gramian.solvers.iterative_squares import iterative_squares
from gramian.solvers.lbfgs import lbfgs
from gramian.solvers.least_squares import DIRECT, least_squares
from gramian.solvers.newton import Method, newton
from gramian.solvers.problem import LARGEST_MATRIX, PathSolver, Problem, Settings
from gramian.solvers.quantile import quantile_regression
from gramian.solvers.quick_ridge import quick_ridge
from gramian.solvers.row_space import is_wide, row_space
from gramian.solvers.solution import Solution, Status
from gramian.solvers.targets import each_target
from gramian.solvers.working_set import working_set

SOLVERS = ("auto", *DIRECT, "cg", "cd", "newton", "lbfgs")

_NEWTON = {
    "newton": Method("newton", Hessian),
    "cg": Method("cg", ConjugateGradients),
    "cd": Method("cd", CoordinateDescent),
    "lbfgs": Method("lbfgs", ConjugateGradients, lbfgs),
}
_LARGEST_ON_REQUEST = 20_000
# Wider than this, L-BFGS spends more on its memory than it saves in passes.
_WIDEST_FOR_LBFGS = 2000
_ALWAYS_EXACT = 800
# So many iterations mean that the columns are too ill-conditioned for an iterative method.
_CRAWLING = 3000


def solve(problem: Problem, settings: Settings, start: Floats | None = None) -> Solution:
    """Minimise the problem's objective. Least squares may have several targets."""
    (solution,) = _reduce(problem, (1.0,), settings, start)
    return solution._replace(passes=problem.data.passes)


def solve_path(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None = None
) -> Iterator[Solution]:
    """Minimise with the penalty multiplied by each of these decreasing strengths in turn."""
    data, _, penalty = problem
    positive = [strength for strength in strengths if strength > 0]
    before = data.passes
    for solution in _reduce(problem, positive, settings, start) if positive else ():
        yield solution._replace(passes=data.passes - before)
        before = data.passes
    if len(positive) < len(strengths):
        unpenalised = solve(problem._replace(penalty=penalty.scaled(0.0)), settings)
        yield from [unpenalised] * (len(strengths) - len(positive))


def works_from_gram(data: Source, loss: Loss, settings: Settings) -> bool:
    """Whether a path needs nothing from these rows but their Gram matrix."""
    problem = Problem(data, loss, no_penalty(data.width))
    return (
        problem.is_least_squares
        and settings.solver == "auto"
        and not is_wide(problem)
        and _prefers_hessian(problem, 100)
    )


def prepare_path(data: Source, loss: Loss, settings: Settings) -> None:
    """Sum the Gram matrix now if it will be needed: the columns' spreads then cost no pass."""
    if works_from_gram(data, loss, settings):
        statistics.gram(data)


def _solves_directly(problem: Problem, settings: Settings) -> bool:
    """Whether one factorisation gives the answer, for any number of targets."""
    if not (problem.is_least_squares and problem.penalty.smooth):
        return False
    if settings.solver != "auto":
        return settings.solver in (*DIRECT, "newton")
    data = problem.data
    if data.width < 200 or data.streams:
        return True
    # Sparse columns are nearly orthogonal, which suits conjugate gradients.
    passes = (300 if data.is_dense else 15) * data.target_shift.size
    if not problem.penalty.l2.any():  # Only a factorisation gives the rank, so it may cost more.
        return data.width < 1000 or _may_densify(problem) or _prefers_hessian(problem, 3 * passes)
    return _prefers_hessian(problem, passes)


def _reduce(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    """Hand the problem to the first method that suits it. Most shrink it and pass it on."""
    _check_request(problem, settings.solver)
    alone = settings.solver == "auto" and len(strengths) == 1
    if alone and (quick := quick_ridge(problem, strengths[0], settings.tol)):
        return iter([quick])
    factorises = settings.solver in ("auto", "newton", *DIRECT)
    if factorises and is_wide(problem) and (reduction := row_space(problem)):
        return map(reduction.restore, _reduce(reduction.reduced, strengths, settings, None))
    if _solves_directly(problem, settings):
        return least_squares(problem, strengths, settings)
    if problem.is_least_squares and problem.data.target_shift.ndim:
        prepare_path(problem.data, problem.loss, settings)
        return each_target(_reduce, problem, strengths, settings, start)
    if _has_only_bounds(problem, settings):
        return bounded_squares(_reduce, _iterate, problem, strengths, settings, start)
    if _needs_basis(problem, settings):
        return without_dependence(_screen, problem, strengths, settings, start)
    return _screen(problem, strengths, settings, start)


def _has_only_bounds(problem: Problem, settings: Settings) -> bool:
    """Whether only its bounds keep a problem from being solved directly."""
    data, _, penalty = problem
    if settings.solver != "auto" or not penalty.bounded or penalty.l1.any() or penalty.l2.any():
        return False
    return _solves_directly(problem._replace(penalty=no_penalty(data.width)), settings)


def _needs_basis(problem: Problem, settings: Settings) -> bool:
    """Whether free columns might depend on each other, and are few enough to check."""
    free = int(problem.penalty.free.sum())
    if problem.is_least_squares and free == problem.data.width and settings.solver == "auto":
        return False  # A factorisation was too dear, and conjugate gradients find the least norm.
    return free > 1 and (free <= LARGEST_MATRIX or _may_densify(problem))


def _screen(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    if isinstance(problem.loss, Pinball):
        return quantile_regression(problem, strengths, settings, start)
    # A working set needs about this many passes, where a Gram matrix would serve the whole path.
    passes = min(6 * len(strengths), 100) if problem.is_least_squares else 5
    if problem.penalty.l1.any() and not _prefers_hessian(problem, passes):
        return working_set(_iterate, problem, strengths, settings, start)
    return _iterate(problem, strengths, settings, start)


def _iterate(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    return _solver(problem, settings, len(strengths))(problem, strengths, settings, start)


def _solver(problem: Problem, settings: Settings, fits: int) -> PathSolver:
    name = settings.solver
    if automatic := name == "auto":
        name, passes = _matrix_free(problem, settings, fits)
        # Coordinate descent can crawl, so the exact method is worth it for as long as it is quick.
        easy = _is_very_sparse(problem.data) and problem.data.n_rows > 2 * problem.size
        quick = name == "cd" and problem.size <= _ALWAYS_EXACT / (1 + easy)
        name = "newton" if quick or _prefers_hessian(problem, passes, name == "cd") else name
        iterates = name in ("lbfgs", "cg") and not problem.is_least_squares
        if iterates and problem.size <= LARGEST_MATRIX:
            return partial(newton, _NEWTON[name]._replace(fallback=_NEWTON["newton"]))
    if not problem.is_least_squares or name == "lbfgs":
        return partial(newton, _NEWTON[name])
    if name not in ("cg", "cd"):
        return _directly
    iterate: PathSolver = partial(iterative_squares, name)
    if automatic and problem.size <= LARGEST_MATRIX and settings.max_iter is None:
        iterate = partial(_directly_if_need_be, iterate)
    return partial(in_halves, iterate) if name == "cd" else iterate


def _directly(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    solve = least_squares if problem.penalty.smooth else gram_lasso
    return solve(problem, strengths, settings, start)


def _directly_if_need_be(
    iterate: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """An iterative method, until it fails or crawls."""
    limited = settings._replace(max_iter=_CRAWLING)
    for done, solution in enumerate(iterate(problem, strengths, limited, start)):
        if solution.status is not Status.CONVERGED or solution.iterations >= _CRAWLING:
            yield from _directly(problem, strengths[done:], settings, solution.coef)
            return
        yield solution


def _matrix_free(problem: Problem, settings: Settings, fits: int) -> tuple[str, float]:
    """The best solver that forms no Hessian, and the passes that it makes in the place of one."""
    if not problem.penalty.smooth:
        if _is_very_sparse(problem.data):
            return "cd", 60
        return "cd", 300 * (fits if problem.is_least_squares else 1)
    if problem.is_least_squares:
        return "cg", 0
    if settings.max_iter == 1:  # L-BFGS would have no earlier steps to learn from.
        return "cg", 18
    name = "lbfgs" if problem.data.width < _WIDEST_FOR_LBFGS else "cg"
    return name, 3 if problem.loss.shape else 24


def _is_very_sparse(data: Source) -> bool:
    """Such columns are nearly orthogonal, which suits coordinate descent."""
    return data.X.row_size <= data.width / 10


def _prefers_hessian(problem: Problem, passes: float, by_updates: bool = False) -> bool:
    """Whether forming and factoring the Hessian costs less than this many passes over the data."""
    data, size = problem.data, problem.size
    if data.streams or (problem.is_least_squares and data.gram is not None):
        return True
    factoring = size**3 / (40 if by_updates else 150) + 4 * size**2
    hessian = data.n_rows * hessian_cost(data, problem.loss) + factoring
    return size <= LARGEST_MATRIX and hessian <= passes * (problem.pass_cost + 30_000)


def _may_densify(problem: Problem) -> bool:
    """Whether a QR decomposition of the rows themselves is affordable."""
    data = problem.data
    return data.n_rows <= LARGEST_MATRIX and data.is_dense


def _check_request(problem: Problem, name: str) -> None:
    if problem.data.streams and problem.size > MOST_COEFFICIENTS:
        raise ValueError(
            f"The fit has {problem.size:,} coefficients, and one on streamed files or on "
            f"Dask takes up to {MOST_COEFFICIENTS:,}. Use fewer, or load the rows into memory."
        )
    if name in ("auto", "cd"):
        return
    smooth, factorises = problem.penalty.smooth, name in (*DIRECT, "newton")
    if name in DIRECT and not problem.is_least_squares:
        reason = "solves only least squares"
    elif not smooth and name != "newton":
        reason = "cannot handle an L1 penalty or bounds"
    elif smooth and factorises and problem.size > _LARGEST_ON_REQUEST and not _may_densify(problem):
        reason = f"would need a square matrix of side {problem.size}"
    else:
        return
    raise ValueError(f"solver={name!r} {reason}. Use solver='auto'.")
