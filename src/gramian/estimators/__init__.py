"""The scikit-learn classes. They check input and name things; solvers do the mathematics."""
