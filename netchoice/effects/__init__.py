"""Blocks of effects, their priors, and the solver that fits them."""
