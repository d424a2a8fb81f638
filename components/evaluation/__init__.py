"""Scores exports beside the baselines, and holds the Gate's rules."""
