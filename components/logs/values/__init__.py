"""Reads a column's cells as text, numbers or times."""
