# Copies and caches often drop an image's artifact. This holds such a pod, instead of letting it run anywhere.
apiVersion: compatgate.io/v1alpha1
kind: ClusterCompatibilityPolicy
metadata:
  name: require-artifact
spec:
  images:
    - repository: registry.example.com/hpc/**
  requireArtifact: true
