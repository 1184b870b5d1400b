"""Networks that are made from a checked one: for other choices, and for simulations."""
