# An image compiled with -march=x86-64-v3 or GOAMD64=v3, or based on RHEL 10.
version: v1alpha1
compatibilities:
- description: Haswell, Zen or later
  rules:
  - name: x86-64-v3
    matchFeatures:
    - feature: cpu.cpuid
      matchExpressions:
        X86_64_V3: {op: Exists}
