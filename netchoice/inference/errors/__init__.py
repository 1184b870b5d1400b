"""Standard errors: the scores behind them, their kinds, and their effect on likelihood ratios."""
