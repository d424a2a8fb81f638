"""The speed of ingest, training and serving."""
