"""Utilities as programs of arithmetic, which run without numpy and its temporary arrays."""
