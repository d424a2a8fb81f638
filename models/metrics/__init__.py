"""Ranking metrics, off-policy estimators and intervals."""
