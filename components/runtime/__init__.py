"""Files, Beam workers and artifact types: what every step runs on."""
