"""A seeded fleet of made-up nodes, with features of the size and variety that NFD publishes.

Nodes come in pools of one hardware kind and one operating system. Every node has its own name and
virtual interfaces, and some differ from their pool in their modules, disks or huge pages.
"""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final

Json = dict[str, Any]

_X86: Final = (
    "ADX AESNI AVX BMI1 BMI2 CLMUL CMOV CX16 F16C FXSR LAHF LZCNT MMX MOVBE POPCNT SSE SSE2 SSE3 SSE4 SSE42 "
    "SSSE3"
)
_AVX2: Final = f"{_X86} AVX2 FMA3"
_AVX512: Final = f"{_AVX2} AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL"
_ARM: Final = "AES ASIMD ATOMICS CRC32 FP PMULL SHA1 SHA2"


@dataclass(frozen=True, slots=True)
class _Cpu:
    name: str
    vendor: str
    family: int
    model: int
    flags: str


@dataclass(frozen=True, slots=True)
class _Board:
    name: str
    sockets: int
    devices: tuple[tuple[str, str, str], ...]
    """PCI class, vendor and device."""
    modules: str


@dataclass(frozen=True, slots=True)
class _System:
    name: str
    version: str
    kernel: str
    options: int


_CPUS: Final = (
    _Cpu("ivybridge", "Intel", 6, 62, _X86),
    _Cpu("broadwell", "Intel", 6, 79, _AVX2),
    _Cpu("icelake", "Intel", 6, 106, f"{_AVX512} AVX512VNNI SHA"),
    _Cpu("sapphire", "Intel", 6, 143, f"{_AVX512} AVX512VNNI SHA AMXBF16 AMXINT8 AMXTILE"),
    _Cpu("milan", "AMD", 25, 1, f"{_AVX2} SHA SSE4A"),
    _Cpu("genoa", "AMD", 25, 17, f"{_AVX512} AVX512VNNI SHA SSE4A"),
    _Cpu("neoverse", "ARM", 0, 0, f"{_ARM} SVE"),
)
_BOARDS: Final = (
    _Board("general", 1, (("0200", "1af4", "1000"),), "virtio_net"),
    _Board(
        "gpu", 2, (("0200", "15b3", "101b"), *[("0302", "10de", "20b0")] * 4), "mlx5_core nvidia nvidia_uvm"
    ),
    _Board("network", 2, (("0200", "8086", "1592"),) * 2, "ice vfio vfio_pci"),
    _Board("storage", 2, (("0200", "15b3", "1017"), *[("0108", "144d", "a824")] * 6), "mlx5_core nvme"),
)
_SYSTEMS: Final = (
    _System("rhel", "8.10", "4.18.0-553.el8_10.x86_64", 4300),
    _System("rhel", "9.4", "5.14.0-427.13.1.el9_4.x86_64", 4900),
    _System("ubuntu", "22.04", "5.15.0-119-generic", 4900),
    _System("amzn", "2023", "6.1.140-154.222.amzn2023", 4400),
    _System("azurelinux", "3.0", "6.6.47.1-1.azl3", 4500),
    _System("ubuntu", "24.04", "6.8.0-45-generic", 5000),
)
_OPTIONS: Final = ("BPF", "BPF_JIT", "BPF_SYSCALL", "CGROUP_BPF", "HUGETLBFS", "KPROBES", "NUMA", "VFIO")
_MODULES: Final = ("br_netfilter", "ip_tables", "nf_conntrack", "overlay", "veth")
_ON_DEMAND: Final = ("ceph", "ip_vs", "iscsi_tcp", "nfs", "sctp", "wireguard")
_AREAS: Final = (
    "ACPI",
    "CRYPTO",
    "DRM",
    "HID",
    "NETFILTER_XT",
    "NET_VENDOR",
    "SCSI",
    "SENSORS",
    "SND_SOC",
    "USB",
)
_POOLS: Final = 48


@dataclass(frozen=True, slots=True)
class FleetNode:
    name: str
    platform: str
    kind: str
    """Its hardware: one of 28 CPU and board pairs."""
    features: Json
    """A NodeFeature's `spec.features`. Nodes share its inner dicts, so copy before changing one."""


def generate(count: int, seed: int = 0, trimmed: bool = False) -> Iterator[FleetNode]:
    """Full-size nodes have about 120 KB of features; `trimmed` ones have the same kinds in about 3 KB."""
    rng = random.Random(seed)
    kinds = [(cpu, board) for board in _BOARDS for cpu in _CPUS]
    systems = {system: _system(system, trimmed) for system in _SYSTEMS}
    pools = [(*kinds[number % len(kinds)], _SYSTEMS[number % len(_SYSTEMS)]) for number in range(_POOLS)]
    sizes = [rng.paretovariate(1.5) for _ in pools]
    for number in range(count):
        # Every pool gets a node before the large ones grow.
        cpu, board, system = pools[number] if number < _POOLS else rng.choices(pools, sizes)[0]
        name = f"node-{number:05}"
        features = _node(rng, name, cpu, board, system, trimmed)
        for kind, shared in systems[system].items():
            features[kind] = dict(sorted((features[kind] | shared).items()))
        platform = "linux/arm64" if cpu.vendor == "ARM" else "linux/amd64"
        yield FleetNode(name, platform, f"{cpu.name}-{board.name}", features)


def _system(system: _System, trimmed: bool) -> Json:
    rng = random.Random(system.kernel)
    major, minor, revision = system.kernel.partition("-")[0].split(".")[:3]
    options = {
        f"{rng.choice(_AREAS)}_{rng.getrandbits(28):07X}": rng.choice("yym")
        for _ in range(0 if trimmed else system.options)
    }
    options |= dict.fromkeys(_OPTIONS + (("DEBUG_INFO_BTF",) if major != "4" else ()), "y")
    enabled = [f"builtin_{rng.getrandbits(24):06x}" for _ in range(0 if trimmed else 380)]
    release = {
        f"VENDOR_FIELD_{n}": f"{system.name} {system.version} {n}" for n in range(0 if trimmed else 20)
    }
    return {
        "flags": {"kernel.enabledmodule": _flags([*enabled, *_MODULES])},
        "attributes": {
            "kernel.config": _attributes(options),
            "kernel.selinux": _attributes({"enabled": system.name == "rhel"}),
            "kernel.version": _attributes(
                {"full": system.kernel, "major": major, "minor": minor, "revision": revision}
            ),
            "system.osrelease": _attributes(release | {"ID": system.name, "VERSION_ID": system.version}),
        },
    }


def _node(rng: random.Random, name: str, cpu: _Cpu, board: _Board, system: _System, trimmed: bool) -> Json:
    padding = 0 if trimmed else 1
    modules = [*_MODULES, *board.modules.split(), *(m for m in _ON_DEMAND if rng.random() < 0.08)]
    modules += [f"{system.name}_module_{n}" for n in range(90 * padding)]
    devices = [("0600", "8086", f"{0x2020 + n:04x}") for n in range(5 * padding)] + list(board.devices)
    pages = rng.choice((0, 8, 16)) if board.name == "network" else 0
    link = {"mtu": 9000, "operstate": "up", "speed": 10000}
    return {
        "flags": {
            "cpu.cpuid": _flags(
                [*cpu.flags.split(), *(f"{cpu.vendor.upper()}{n}" for n in range(35 * padding))]
            ),
            "kernel.loadedmodule": _flags(modules),
        },
        "attributes": {
            **{empty: _attributes({}) for empty in ("cpu.cpuid", "cpu.rdt", "cpu.security", "local.label")},
            "cpu.model": _attributes({"family": cpu.family, "id": cpu.model, "vendor_id": cpu.vendor}),
            "cpu.topology": _attributes({"hardware_multithreading": True, "socket_count": board.sockets}),
            "memory.hugepages": _attributes(
                {"enabled": pages > 0, "hugepages-1Gi": pages, "hugepages-2Mi": 0}
            ),
            "memory.numa": _attributes({"is_numa": board.sockets > 1, "node_count": board.sockets}),
            "system.dmiid": _attributes(
                {"product_name": f"{cpu.name}-{board.name}", "sys_vendor": "Example"}
            ),
            "system.name": _attributes({"nodename": name}),
        },
        "instances": {
            "memory.nv": _instances([]),
            "network.device": _instances([link | {"name": f"eth{n}"} for n in range(board.sockets)]),
            "network.virtual": _instances(
                link | {"name": f"veth{rng.getrandbits(44):011x}"}
                for _ in range(1 if trimmed else rng.randint(8, 32))
            ),
            "pci.device": _instances(
                {"class": kind, "vendor": vendor, "device": device, "subsystem_vendor": vendor}
                for kind, vendor, device in devices
            ),
            "storage.block": _instances(
                {"name": f"nvme{n}n1", "dax": 0, "rotational": 0, "zoned": "none"}
                for n in range(1 if trimmed else rng.randint(1, 6))
            ),
            "usb.device": _instances([]),
        },
    }


def _flags(names: Iterable[str]) -> Json:
    return {"elements": {name: {} for name in sorted(names)}}


def _attributes(values: Mapping[str, object]) -> Json:
    """With sorted keys, as the API server sends them."""
    texts = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in values.items()
    }
    return {"elements": dict(sorted(texts.items()))}


def _instances(listed: Iterable[Mapping[str, object]]) -> Json:
    return {"elements": [{"attributes": _attributes(values)["elements"]} for values in listed]}
