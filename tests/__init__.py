"""A regular package, since some dependencies install a top-level `tests` of their own."""
