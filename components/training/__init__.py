"""Runs a Trainer's job, in this process or on other machines."""
