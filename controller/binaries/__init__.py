"""The source Binaries: has images read, and keeps the results."""
