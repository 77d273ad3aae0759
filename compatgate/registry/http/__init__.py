"""Requests to registries: bounded in time and size, and only to hosts that may be reached."""
