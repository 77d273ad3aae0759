"""The cluster's nodes, with their features, taints and pools. No I/O."""
