"""The features that NFD itself publishes. Third parties add their own, so other names are not errors."""

from typing import Final

MODULE_FEATURES: Final = ("kernel.loadedmodule", "kernel.enabledmodule")

FEATURES: Final = (
    "cpu.coprocessor",
    "cpu.cpuid",
    "cpu.cstate",
    "cpu.model",
    "cpu.pstate",
    "cpu.rdt",
    "cpu.security",
    "cpu.sst",
    "cpu.topology",
    "kernel.config",
    "kernel.enabledmodule",
    "kernel.kvm",
    "kernel.loadedmodule",
    "kernel.selinux",
    "kernel.version",
    "local.feature",
    "local.label",
    "memory.hugepages",
    "memory.numa",
    "memory.nv",
    "memory.swap",
    "network.device",
    "network.virtual",
    "pci.device",
    "rule.matched",
    "storage.block",
    "system.dmiid",
    "system.name",
    "system.osrelease",
    "usb.device",
)
