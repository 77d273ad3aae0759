# Keeps MongoDB 5.0 and later, from any registry, off x86 nodes without AVX.
apiVersion: compatgate.io/v1alpha1
kind: ClusterCompatibilityPolicy
metadata:
  name: mongo
spec:
  images:
    - repository: "**/mongo"
      versions: ">=5.0"
  architectures: [amd64]
  compatibilities:
    - rules:
        - name: AVX
          matchFeatures:
            - feature: cpu.cpuid
              matchExpressions:
                AVX: {op: Exists}
