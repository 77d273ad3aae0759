"""Generators of the files in deploy/ that follow from the chart and the configuration."""
