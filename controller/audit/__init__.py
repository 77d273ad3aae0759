"""Audit mode: bound pods that were not checked as they now run."""
