"""A cluster of one real node, in Linux namespaces of its own."""
