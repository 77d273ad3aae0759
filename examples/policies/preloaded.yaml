# A tenant's policy for an image that exists only on the nodes: no registry is asked about it.
apiVersion: compatgate.io/v1alpha1
kind: CompatibilityPolicy
metadata:
  name: preloaded
spec:
  images:
    - repository: localhost/trainer
      exceptTags: ["*-cpu"]
  ignore: [Artifact, Platform, CUDA, Binaries]
  compatibilities:
    - rules:
        - name: Ampere or later
          matchFeatures:
            - feature: gpu.nvidia
              matchExpressions:
                compute: {op: Ge, type: version, value: ["8.0"]}
