"""Fits from formulas and streams, the fitted models, and their files."""
