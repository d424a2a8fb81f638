"""What goes into an export beside its graph, and how to send it requests."""
