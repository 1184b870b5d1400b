"""Risk sets of rates: integrals over the time at risk."""
