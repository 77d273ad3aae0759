"""The OCI distribution API: reading images and artifacts, and pushing artifacts."""
