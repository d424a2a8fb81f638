"""Whole models. `schemas.registry` lists them."""
