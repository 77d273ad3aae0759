# A node as Karpenter would launch it, and as nfd-worker would describe it. It lacks AVX-512.
apiVersion: v1
kind: Node
metadata:
  name: batch-m4
  labels:
    kubernetes.io/hostname: batch-m4
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    karpenter.sh/nodepool: batch
    karpenter.k8s.aws/instance-family: m4
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: batch-m4
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: batch-m4}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {},
                   AVX: {}, AVX2: {}, FMA3: {}, BMI1: {}, BMI2: {}, F16C: {}, LZCNT: {}, MOVBE: {}}
