# Three made-up nodes, cut down to the features that the example specs read. For `compatgate check --features`.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: gpu-1
  labels: {nfd.node.kubernetes.io/node-name: gpu-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {
          CMOV: {}, SSE: {}, SSE2: {}, CX16: {}, LAHF: {}, POPCNT: {}, SSE3: {}, SSSE3: {}, SSE4: {},
          SSE42: {}, AVX: {}, AVX2: {}, BMI1: {}, BMI2: {}, F16C: {}, FMA3: {}, LZCNT: {}, MOVBE: {},
          AVX512F: {}, AVX512BW: {}, AVX512CD: {}, AVX512DQ: {}, AVX512VL: {}}
      kernel.loadedmodule:
        elements: {nvidia: {}, nvidia_uvm: {}}
    attributes:
      kernel.config:
        elements: {X86_64: "y", BPF_SYSCALL: "y", BPF_JIT: "y", DEBUG_INFO_BTF: "y"}
      kernel.version:
        elements: {full: 6.8.0-45-generic}
      memory.hugepages:
        elements: {enabled: "false"}
      system.osrelease:
        elements: {ID: ubuntu, VERSION_ID: "24.04"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: 10de, class: "0302", device: "2330"}
        - attributes: {vendor: 10de, class: "0302", device: "2330"}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: edge-1
  labels: {nfd.node.kubernetes.io/node-name: edge-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {
          CMOV: {}, SSE: {}, SSE2: {}, CX16: {}, LAHF: {}, POPCNT: {}, SSE3: {}, SSSE3: {}, SSE4: {},
          SSE42: {}, AVX: {}, AVX2: {}, BMI1: {}, BMI2: {}, F16C: {}, FMA3: {}, LZCNT: {}, MOVBE: {}}
      kernel.loadedmodule:
        elements: {vfio_pci: {}}
    attributes:
      kernel.config:
        elements: {X86_64: "y", BPF_SYSCALL: "y", BPF_JIT: "y", DEBUG_INFO_BTF: "y"}
      kernel.version:
        elements: {full: 4.18.0-553.16.1.el8_10.x86_64}
      memory.hugepages:
        elements: {enabled: "true"}
      system.osrelease:
        elements: {ID: rhel, VERSION_ID: "8.10"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "8086", class: "0200", device: "1572", sriov_totalvfs: "64"}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: old-1
  labels: {nfd.node.kubernetes.io/node-name: old-1}
spec:
  features:
    flags:
      cpu.cpuid:
        elements: {
          CMOV: {}, SSE: {}, SSE2: {}, CX16: {}, LAHF: {}, POPCNT: {}, SSE3: {}, SSSE3: {}, SSE4: {},
          SSE42: {}, AVX: {}}
      kernel.loadedmodule:
        elements: {e1000e: {}}
    attributes:
      kernel.config:
        elements: {X86_64: "y", BPF_SYSCALL: "y", BPF_JIT: "y"}
      kernel.version:
        elements: {full: 4.15.0-213-generic}
      memory.hugepages:
        elements: {enabled: "false"}
      system.osrelease:
        elements: {ID: ubuntu, VERSION_ID: "18.04"}
    instances:
      pci.device:
        elements:
        - attributes: {vendor: "8086", class: "0200", device: "1502"}
---
# As NVIDIA's GPU Feature Discovery writes it.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: nvidia-features-for-gpu-1
  labels: {nfd.node.kubernetes.io/node-name: gpu-1}
spec:
  features: {}
  labels:
    nvidia.com/cuda.driver-version.full: 570.86.15
    nvidia.com/cuda.runtime-version.full: "12.8"
    nvidia.com/gpu.compute.major: "9"
    nvidia.com/gpu.compute.minor: "0"
    nvidia.com/gpu.family: hopper
