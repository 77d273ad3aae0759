"""Requests to registries: bounded in time and size, and only to hosts that may be reached.

Not the client of the `oras` package, which has no timeouts and sends its token to any host.
"""
