"""The ways from the choice sets of a network to the parts of its likelihood."""
