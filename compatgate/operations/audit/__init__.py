"""`compatgate audit`: from listed workloads and nodes to findings. It does no I/O of its own."""
