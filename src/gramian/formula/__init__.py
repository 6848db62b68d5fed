"""Formulas: text to terms (`parse`), terms to a design (`learning`), frames to blocks."""

from gramian.formula.grammar import parse
from gramian.formula.terms import Formula, Terms
from gramian.formula.tree import Call, Column, Expression, Number

__all__ = ["Call", "Column", "Expression", "Formula", "Number", "Terms", "parse"]
