"""Raw events to tensors, shared by training and serving. Nothing here has weights."""
