"""Choosing the penalty: paths, cross-validation and leave-one-out."""
