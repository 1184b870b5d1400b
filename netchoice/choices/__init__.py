"""Choice sets: as cells, as rows, sampled, and as the long table."""
