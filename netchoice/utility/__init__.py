"""Utilities: formulas, nonlinear expressions and named growth models."""
