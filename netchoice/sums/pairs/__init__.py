"""Choice sets of pairs, in which those that look alike are counted rather than listed."""
