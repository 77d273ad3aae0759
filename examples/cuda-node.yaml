# A GPU node for the sandbox, labelled as NVIDIA's GPU Feature Discovery would label it.
apiVersion: v1
kind: Node
metadata:
  name: cuda-1
  labels:
    kubernetes.io/hostname: cuda-1
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
    pool: gpu
    nvidia.com/cuda.driver-version.full: 580.82.07
    nvidia.com/cuda.runtime-version.full: "13.0"
    nvidia.com/gpu.compute.major: "8"
    nvidia.com/gpu.compute.minor: "9"
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "4"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: cuda-1
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: cuda-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {},
                   AVX: {}, AVX2: {}, FMA3: {}, BMI1: {}, BMI2: {}, F16C: {}, LZCNT: {}, MOVBE: {}}
      kernel.loadedmodule:
        elements: {nvidia: {}, nvidia_uvm: {}}
    attributes:
      kernel.version:
        elements: {full: 6.8.0-45-generic, major: "6", minor: "8", revision: "0"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "10de", class: "0302"}
