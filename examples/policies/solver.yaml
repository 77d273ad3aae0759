# A team's own policy, for a vendor's image that it cannot attach a spec to.
apiVersion: compatgate.io/v1alpha1
kind: CompatibilityPolicy
metadata:
  name: solver
spec:
  images:
    - repository: "**/vendor/solver"
      versions: ">=2"
  compatibilities:
    - rules:
        - name: AVX-512
          matchFeatures:
            - feature: cpu.cpuid
              matchExpressions:
                AVX512F: {op: Exists}
