"""scikit-learn's own conformance checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import gramian

ESTIMATORS = [
    gramian.LinearRegression(),
    gramian.Ridge(),
    gramian.Lasso(),
    gramian.ElasticNet(),
    gramian.LogisticRegression(),
    gramian.RidgeCV(),
    gramian.LassoCV(),
    gramian.ElasticNetCV(),
    gramian.LogisticRegressionCV(),
    gramian.PoissonRegressor(),
    gramian.GammaRegressor(),
    gramian.TweedieRegressor(),
    gramian.TweedieRegressor(power=1.5),
    gramian.HuberRegressor(),
    gramian.QuantileRegressor(),
]


# Several checks fit more columns than rows, or have classes smaller than the number of folds.
@pytest.mark.filterwarnings("ignore::gramian.RankWarning", "ignore:The least populated class")
@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_check(estimator, check):
    check(estimator)
