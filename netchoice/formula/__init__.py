"""Expressions, linear and nonlinear utilities, and growth models by name."""
