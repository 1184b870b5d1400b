"""Newton's method, the scales of parameters, and constraints."""
