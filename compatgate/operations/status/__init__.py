"""`compatgate status`: facts read from the cluster, and pure checks on them."""
