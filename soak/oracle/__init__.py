"""Judges a run from its history. Nothing here imports the product, or anything that does.

Each of these bugs, put into the product on purpose, fails a run of 500 pods: using only the source Artifact,
reporting no drift, events with no text, a bind check that allows everything, and not rechecking images.
"""
