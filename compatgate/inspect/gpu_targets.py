"""Finds the list of GPU targets that torch keeps as a string, for `torch.cuda.get_arch_list()`.

The lists of torch 2.5.1 and 2.14.1 were checked against the 340 and 475 fatbins in their libtorch_cuda.so.
Each fatbin holds every listed target, and the further targets that some hold add no GPU.

Other CUDA libraries make no rule, because many hold optional code for a single GPU. The need is false if a
container imports torch but uses its GPU through something else.
"""

import re
from typing import IO, Final

from compatgate.image.gpu_builds import TARGET
from compatgate.inspect.python.knowledge import knowledge
from compatgate.inspect.streams import CHUNK

_LONGEST_LIST: Final = 1024
_START: Final = re.compile(rb"\0(?:sm|compute)_[0-9][ a-z_0-9]{1,1000}(?=\0)")


def lists_targets(path: bytes) -> bool:
    """Whether a file's name is that of one which some package lists its targets in."""
    listing = (package.cuda_in["targets"] for package in knowledge().packages.values() if package.cuda_in)
    return path.rpartition(b"/")[2].decode(errors="replace") in (each.rpartition("/")[2] for each in listing)


def listed_targets(file: IO[bytes], size: int) -> tuple[str, ...]:
    """Return the targets in the file's one string that holds nothing else. With several, none is sure."""
    lists = set()
    for offset in range(0, size, CHUNK):
        file.seek(offset)
        piece = file.read(min(CHUNK + _LONGEST_LIST, size - offset))
        if b"\0sm_" not in piece and b"\0compute_" not in piece:
            continue
        for string in _START.findall(piece):
            words = tuple(string[1:].decode().split())
            if all(map(TARGET.fullmatch, words)):
                lists.add(words)
            if len(lists) > 1:
                return ()
    return lists.pop() if lists else ()
