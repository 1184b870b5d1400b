"""The conditional logit with a fitness for each node."""
