"""The round's report: one HTML page that works offline."""
