# Needs AVX-512, and has no slower path.
version: v1alpha1
compatibilities:
  - rules:
      - name: AVX-512
        matchFeatures:
          - feature: cpu.cpuid
            matchExpressions:
              AVX512F: {op: Exists}
