"""Whether rounds stay safe when the log goes wrong."""
