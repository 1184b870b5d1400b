"""Sums over the candidates of each occasion, and the methods that make them."""
