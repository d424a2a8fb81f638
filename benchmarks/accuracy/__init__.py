"""Accuracy on six public logs, beside baselines and over hourly rounds."""
