from compatgate.matching.features import read_features


def features(*flags, kernel="6.8.0", gpu=None):
    attributes = {"kernel.version": {"full": kernel}} | ({"gpu.nvidia": gpu} if gpu else {})
    return read_features(
        {
            "flags": {"cpu.cpuid": {"elements": {flag: {} for flag in flags}}},
            "attributes": {name: {"elements": elements} for name, elements in attributes.items()},
        }
    )
