"""Estimators that belong to preferential attachment with relevance decay.

See Medo, "Statistical validation of high-dimensional models of growing networks".
"""
