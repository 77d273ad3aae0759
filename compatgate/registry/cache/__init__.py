"""Answers kept fresh in the background, for the servers."""
