"""Judges a run from its history. Nothing here imports the product, or anything that does."""
