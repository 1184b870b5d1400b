"""From a fit to its covariance, tests, intervals and predictions."""
