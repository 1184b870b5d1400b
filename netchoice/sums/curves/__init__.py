"""Sums over pairs whose weight is a product of factors that move with time."""
