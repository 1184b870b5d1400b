"""Risk sets with a row for each candidate."""
