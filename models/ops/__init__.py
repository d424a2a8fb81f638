"""General tensor helpers that are not specific to recommendation."""
