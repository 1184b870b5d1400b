"""The likelihood and its optimiser: arrays in, arrays out."""
