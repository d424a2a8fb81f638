"""A reader for each file format. All give chunks of columns."""
