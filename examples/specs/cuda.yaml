# An image built with CUDA 12.4 for Ampere and later GPUs. NVIDIA's GPU Feature Discovery supplies these versions.
version: v1alpha1
compatibilities:
- description: A driver for CUDA 12.4, and compute capability 8.0
  rules:
  - name: CUDA
    matchFeatures:
    - feature: gpu.nvidia
      matchExpressions:
        cuda: {op: Ge, value: ["12.4"], type: version}
        compute: {op: Ge, value: ["8.0"], type: version}
