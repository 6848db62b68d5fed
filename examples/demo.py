"""Fit two real data sets that come with scikit-learn."""

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split

from gramian import LassoCV, LinearRegression, LogisticRegression

diabetes = load_diabetes(scaled=False)
plain = LinearRegression().fit(diabetes.data, diabetes.target)
lasso = LassoCV(standardize=True, rule="1se").fit(diabetes.data, diabetes.target)
print(f"Diabetes progression\n{'':10}{'least squares':>15}{'lasso':>10}")
for name, full, shrunk in zip(diabetes.feature_names, plain.coef_, lasso.coef_, strict=True):
    print(f"{name:10}{full:15.3f}{shrunk:10.3f}")

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
model = LogisticRegression().fit(X, y)
solution = model.solution_
print(f"\nBreast cancer, on unscaled columns: test accuracy {model.score(X_test, y_test):.3f}")
print(f"{solution.solver} {solution.status}, within {solution.certificate:.0e} of the optimum")
