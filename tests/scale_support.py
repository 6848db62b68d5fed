"""A table in awkward pieces, and what it means for two fits of it to agree."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import gramian

FITS = [
    ("y ~ a + b + stamp + day + shop", {}),
    ("y ~ 0 + a + b", {"alpha": 0.1, "l1_ratio": 0.0}),
    ("y ~ a * C(firm) + stamp", {"weights": "w"}),
    ("y ~ poly(stamp, 3) + spline(a, 5) + spline(visits, 8) + log(w)", {}),
    ("y ~ a + b + stamp + shop + w", {"alpha": "cv"}),
    ("y ~ a + b + shop", {"alpha": "1se", "l1_ratio": 0.5, "weights": "w", "upper": {"a": 0.5}}),
    ("bought ~ a + b + stamp + shop", {"family": "binomial"}),
    ("bought ~ a + b", {"family": "binomial", "firth": True}),
    ("bought ~ a + b + w", {"family": "binomial", "alpha": 0.01}),
    ("bought ~ a + b + w", {"family": "binomial", "alpha": "1se", "cv": 2}),
    ("tier ~ a + stamp", {"family": "multinomial"}),
    ("visits ~ a + shop + offset(log(w))", {"family": "poisson"}),
    ("exp(y / 3) ~ a + b", {"family": "gamma", "weights": "w"}),
    ("visits ~ a + b", {"family": "tweedie"}),
    ("y ~ a + b + stamp", {"family": "huber"}),
]


def make_table(n=24_000):
    random = np.random.default_rng(0)
    a, b, noise = random.standard_normal((3, n))
    shop = random.choice(["north", "south", "east", "west"], n).astype(object)
    shop[-40:] = "annex"  # The first level of all appears only at the end.
    stamp = 1.7e9 + random.uniform(0, 1e4, n)
    eta = a - 0.5 * b + 0.3 * (shop == "east") + (stamp - 1.7e9) / 1e4
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "stamp": stamp,
            "day": np.datetime64("2024-01-01") + random.integers(0, 300, n),
            "shop": shop.tolist(),
            "firm": random.integers(0, 40, n),
            "w": random.uniform(0.5, 2, n),
            "y": eta + noise,
            "bought": (eta + random.logistic(size=n) > 0).astype(int),
            "visits": random.poisson(np.exp(eta / 3)),
            "tier": np.array(["low", "mid", "top"])[np.digitize(eta + 2 * noise, [-1, 1])],
        }
    )


def write_parts(table, folder, suffix="parquet"):
    """Uneven files, one of them empty and one with its columns reversed. Returns their glob."""
    edges = [len(table) * share // 24 for share in (0, 2, 2, 13, 23, 24)]
    for k in range(5):
        part = table[edges[k] : edges[k + 1]]
        part = part[part.columns[::-1]] if k == 2 else part
        getattr(part, f"write_{suffix}")(folder / f"{k}.{suffix}")
    return str(folder / f"*.{suffix}")


def agree(model, formula, data, options):
    """With the fit in memory: least squares to 1e-10, others to 1e-4 of a standard error."""
    loaded = gramian.fit(formula, data, streaming=False, **options)
    assert model.passes
    found, wanted = model.table(), loaded.table()
    assert found["term"].equals(wanted["term"])
    assert model.classes == loaded.classes
    estimate, error = wanted["estimate"].to_numpy(), wanted["std_error"].to_numpy()
    exact = "family" not in options
    if exact:
        assert_allclose(found["estimate"], estimate, rtol=1e-10)
    else:
        if loaded.alpha:  # A lasso has no standard errors of its own.
            error = gramian.fit(formula, data, options["family"]).table()["std_error"].to_numpy()
        assert (abs(found["estimate"].to_numpy() - estimate) <= 1e-4 * error).all()
    close = 1e-9 if exact else 1e-5
    assert_allclose(found["std_error"].to_numpy(), wanted["std_error"].to_numpy(), close)
    assert model.statistics.keys() == loaded.statistics.keys()
    for name, value in loaded.statistics.items():
        assert_allclose(model.statistics[name], value, close, 1e-12, err_msg=name)
    assert_allclose(model.alpha, loaded.alpha, close)
    if loaded.record.curve:
        assert_allclose(model.record.curve.mean, loaded.record.curve.mean, close)
    ranges = [[(i.name, i.kind, i.low, i.high) for i in m.design.inputs] for m in (model, loaded)]
    assert ranges[0] == ranges[1]
