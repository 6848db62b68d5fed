"""Draw the figures of mathematics.md: `python docs/figures.py`."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

import gramian

IMAGES = Path(__file__).parent / "images"
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def shrinkage(left, right):
    """Ridge's share of each singular direction, and the coefficients that result."""
    X, y = load_diabetes(return_X_y=True)
    _, singular, directions = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    plain = directions @ gramian.LinearRegression().fit(X, y).coef_
    grid = np.geomspace(singular.min(), singular.max())
    for alpha in [0.01, 0.1, 1]:
        share = directions @ gramian.Ridge(alpha).fit(X, y).coef_ / plain
        (line,) = left.semilogx(grid, grid**2 / (grid**2 + alpha), label=f"alpha = {alpha}")
        left.plot(singular, share, "o", color=line.get_color())
    left.set(xlabel="Singular value s", ylabel="Share of least squares kept")
    left.legend(loc="lower right", handlelength=1, borderaxespad=0)

    alphas = np.geomspace(1e-4, 100)
    right.semilogx(alphas, [gramian.Ridge(alpha).fit(X, y).coef_ for alpha in alphas])
    right.set(xlabel="alpha", ylabel="Coefficient")


def bias_variance(ax):
    """Ridge's error on new rows, split in two by refitting it to 500 draws of the noise."""
    rng = np.random.default_rng(0)
    X, truth = rng.standard_normal((50, 40)), rng.standard_normal(40) / 4
    targets = (X @ truth)[:, None] + rng.standard_normal((50, 500))
    alphas = np.geomspace(0.03, 1000)
    # New rows have unit covariance, so an error in the coefficients is the same in prediction.
    fits = np.array(
        [gramian.Ridge(alpha, fit_intercept=False).fit(X, targets).coef_ for alpha in alphas]
    )
    bias = np.sum((fits.mean(axis=1) - truth) ** 2, axis=1)
    variance = fits.var(axis=1).sum(axis=1)
    for label, error in {"Bias²": bias, "Variance": variance, "Sum": bias + variance}.items():
        ax.semilogx(alphas, error, label=label)
    ax.set(xlabel="alpha", ylabel="Squared error above the noise")
    ax.legend()


def zeros(left, right):
    """Each penalty's effect on one coefficient, and the lasso's on ten."""
    x, slopes = np.array([[-1.0], [1.0]]), np.linspace(-3, 3, 61)
    left.plot(slopes, slopes, ":", color="grey", label="No penalty")
    for label, l1_ratio in {"Lasso": 1, "Ridge": 0}.items():
        model = gramian.ElasticNet(1, l1_ratio=l1_ratio)
        left.plot(slopes, [model.fit(x, x[:, 0] * z).coef_[0] for z in slopes], label=label)
    left.set(xlabel="Least-squares coefficient z", ylabel="Coefficient at alpha = 1")
    left.legend()

    fits = gramian.path(*load_diabetes(return_X_y=True))
    right.semilogx(fits.alphas, fits.coefs)
    right.set(xlabel="alpha", ylabel="Lasso coefficient")


def conditioning(ax):
    """Errors in coefficients that are known, as the columns approach dependence."""
    rng = np.random.default_rng(0)
    rows = np.linalg.qr(rng.standard_normal((200, 10)))[0]
    columns = np.linalg.qr(rng.standard_normal((10, 10)))[0]
    truth, conditions = rng.standard_normal(10), np.geomspace(1e1, 1e12, 23)
    errors = []
    for condition in conditions:
        X = rows * np.geomspace(1, 1 / condition, 10) @ columns
        y = X @ truth
        ours = gramian.LinearRegression(fit_intercept=False).fit(X, y).coef_
        fits = np.array([np.linalg.solve(X.T @ X, X.T @ y), ours])
        errors.append(np.linalg.norm(fits - truth, axis=1) / np.linalg.norm(truth))
    ax.loglog(conditions, errors, "o-", markersize=3, label=["Normal equations", "gramian"])
    ax.set(xlabel="Condition number of X", ylabel="Relative error of coefficients")
    ax.legend()


def descent(left, right):
    """The gap to the optimum that each kind of descent leaves, given so many iterations."""
    modes = {
        "One row": {},
        "32 rows": {"batch_size": 32},
        "Full batch": {"batch_size": None},
        "Full batch, momentum": {"batch_size": None, "momentum": True},
    }
    budgets = [1, 2, 3, 5, 10, 20, 30, 50, 100, 200]
    for ax, correlation in [(left, 0.3), (right, 0.9)]:
        rng = np.random.default_rng(0)
        X = np.sqrt(1 - correlation) * rng.standard_normal((5000, 20))
        X += np.sqrt(correlation) * rng.standard_normal((5000, 1))
        y = X @ rng.standard_normal(20) + rng.standard_normal(5000)

        def loss(model, X=X, y=y):
            return np.mean((model.fit(X, y).predict(X) - y) ** 2)

        best = loss(gramian.LinearRegression())
        for label, mode in modes.items():
            fits = (
                gramian.SGDRegressor(alpha=0, max_iter=budget, tol=None, random_state=0, **mode)
                for budget in budgets
            )
            ax.loglog(budgets, [max(loss(fit) / best - 1, 1e-16) for fit in fits], label=label)
        ax.set(title=f"Correlation {correlation}", xlabel="max_iter", ylim=(1e-8, 100))
    left.set(ylabel="Relative gap to the optimum")
    right.legend(loc="lower left")


def main():
    panels = {shrinkage: 2, bias_variance: 1, zeros: 2, conditioning: 1, descent: 2}
    with rc_context(STYLE):
        for draw, count in panels.items():
            figure = Figure(figsize=(2 + 3 * count, 3.2), layout="constrained")
            draw(*figure.subplots(1, count, squeeze=False)[0])
            figure.savefig(IMAGES / f"{draw.__name__.replace('_', '-')}.png", dpi=90)


if __name__ == "__main__":
    main()
