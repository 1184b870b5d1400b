"""The statsmodels classes: models, results, covariance and prediction."""
