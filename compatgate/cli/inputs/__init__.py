"""What commands read: files, the cluster and registries."""
