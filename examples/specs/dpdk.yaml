# A DPDK packet processor with poll-mode drivers for two families of NIC.
version: v1alpha1
compatibilities:
- description: Huge pages, and a NIC that DPDK can drive
  rules:
  - name: huge pages
    matchFeatures:
    - feature: memory.hugepages
      matchExpressions:
        enabled: {op: IsTrue}
  - name: supported NIC
    matchAny:
    # An Intel NIC is handed to user space through VFIO.
    - matchFeatures:
      - &intel
        feature: pci.device
        matchExpressions:
          vendor: {op: In, value: ["8086"]}
          class: {op: In, value: ["0200"]}
          sriov_totalvfs: {op: Gt, value: ["0"]}
      - feature: kernel.loadedmodule
        matchExpressions:
          vfio_pci: {op: Exists}
    # A module that is built into the kernel is not loaded, and keeps the hyphen of its file's name.
    - matchFeatures:
      - *intel
      - feature: kernel.enabledmodule
        matchName: {op: In, value: [vfio-pci, vfio_pci]}
    # A ConnectX keeps its kernel driver.
    - matchFeatures:
      - &connectx
        feature: pci.device
        matchExpressions:
          vendor: {op: In, value: ["15b3"]}
          class: {op: In, value: ["0200"]}
      - feature: kernel.loadedmodule
        matchExpressions:
          mlx5_core: {op: Exists}
    - matchFeatures:
      - *connectx
      - feature: kernel.enabledmodule
        matchExpressions:
          mlx5_core: {op: Exists}
