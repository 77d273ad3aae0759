"""Taking compatgate out of a cluster without stranding a pod. None of it needs a running controller."""
