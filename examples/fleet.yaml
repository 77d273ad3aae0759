# A small mixed fleet for the sandbox. In a real cluster, kubelets and nfd-worker write these objects.
---
# AVX-512
apiVersion: v1
kind: Node
metadata:
  name: xeon-1
  labels: {kubernetes.io/hostname: xeon-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64, pool: new}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: xeon-1
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: xeon-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {},
                   AVX: {}, AVX2: {}, FMA3: {}, BMI1: {}, BMI2: {}, F16C: {}, LZCNT: {}, MOVBE: {},
                   AVX512F: {}, AVX512BW: {}, AVX512CD: {}, AVX512DQ: {}, AVX512VL: {}}
      kernel.loadedmodule:
        elements: {mlx5_core: {}}
    attributes:
      kernel.version:
        elements: {full: 6.8.0-45-generic, major: "6", minor: "8", revision: "0"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "15b3", class: "0200"}
---
# AVX2, but no AVX-512
apiVersion: v1
kind: Node
metadata:
  name: epyc-1
  labels: {kubernetes.io/hostname: epyc-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64, pool: new}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: epyc-1
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: epyc-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {},
                   AVX: {}, AVX2: {}, FMA3: {}, BMI1: {}, BMI2: {}, F16C: {}, LZCNT: {}, MOVBE: {}}
      kernel.loadedmodule:
        elements: {ixgbe: {}}
    attributes:
      kernel.version:
        elements: {full: 5.15.0-122-generic, major: "5", minor: "15", revision: "0"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "8086", class: "0200"}
---
# No AVX at all
apiVersion: v1
kind: Node
metadata:
  name: atom-1
  labels: {kubernetes.io/hostname: atom-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64, pool: old}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: atom-1
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: atom-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {}}
      kernel.loadedmodule:
        elements: {igb: {}}
    attributes:
      kernel.version:
        elements: {full: 5.4.0-196-generic, major: "5", minor: "4", revision: "0"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "8086", class: "0200"}
---
# No AVX at all
apiVersion: v1
kind: Node
metadata:
  name: atom-2
  labels: {kubernetes.io/hostname: atom-2, kubernetes.io/os: linux, kubernetes.io/arch: amd64, pool: old}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: atom-2
  namespace: node-feature-discovery
  labels: {nfd.node.kubernetes.io/node-name: atom-2}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {SSE2: {}, SSE3: {}, SSSE3: {}, SSE4: {}, SSE42: {}, POPCNT: {}, CX16: {}, LAHF: {}, AESNI: {}}
      kernel.loadedmodule:
        elements: {igb: {}}
    attributes:
      kernel.version:
        elements: {full: 5.4.0-196-generic, major: "5", minor: "4", revision: "0"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "8086", class: "0200"}
