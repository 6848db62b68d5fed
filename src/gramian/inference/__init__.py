"""Covariances, tests and diagnostics, on arrays.

`analyse.analyse(problem, solution, names, terms, classes)` reads the rows and gives a
`result.Inference`. That alone serves `tables` and `hypotheses`. Two functions read the rows again:
`sandwich.covariance(data, fit, se, cluster, lags)` and `diagnostics.diagnose(data, fit)`.
"""
