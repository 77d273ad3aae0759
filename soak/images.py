"""The images, what each one needs, and the tags that move."""

import random
import time
from collections import Counter
from typing import Final

from sandbox import objects
from sandbox.processes import run
from sandbox.registry_front import Front
from sandbox.stack import Sandbox
from soak.machines import RARE_FLAG
from soak.oracle.history import Need, Span, Timeline

_PLAIN: Final[Need] = (frozenset(),)
_USUAL: Final[tuple[Need, ...]] = (
    _PLAIN,
    (frozenset({"AVX2"}),),
    (frozenset({"AVX512F"}),),
    (frozenset({"AVX2", "VAES"}),),
    (frozenset({"AVX512F", "VAES"}), frozenset({RARE_FLAG})),
)
_RARE: Final[Need] = (frozenset({RARE_FLAG}),)
_IMPOSSIBLE: Final[Need] = (frozenset({"AVX10"}),)


class Images:
    """Pods name them by way of `front`, which can fail."""

    def __init__(self, sandbox: Sandbox, front: Front, seed: int, done: Counter[str]) -> None:
        self.needs: dict[str, Timeline[Need]] = {}
        self._sandbox = sandbox
        self._front = front
        self._done = done
        self._random = random.Random(f"{seed}/tags")
        self._versions = {need: self._push(need, f"app:v{number}") for number, need in enumerate(_USUAL)}
        rare, impossible = self._push(_RARE, "app:rare"), self._push(_IMPOSSIBLE, "app:impossible")
        moving = self._push(_USUAL[1], "app:latest")
        shares = dict.fromkeys(self._versions.values(), 15) | {moving: 18, rare: 6, impossible: 1}
        self._names, self._shares = [front.image(image) for image in shares], list(shares.values())
        self._moving = front.image(moving)

    def pick(self, chooser: random.Random, count: int) -> list[str]:
        return chooser.choices(self._names, self._shares, k=count)

    def move_tag(self) -> None:
        timeline, began = self.needs[self._moving], time.time()
        need = self._random.choice([need for need in _USUAL if need != timeline.values[-1]])
        crane = self._sandbox.plane.bin / "crane"
        environment = {"DOCKER_CONFIG": str(self._sandbox.plane.folder)}
        run([crane, "tag", "--insecure", self._versions[need], "latest"], environment=environment)
        timeline.add(Span(began, time.time()), need)
        self._done["moved tags"] += 1

    def _push(self, need: Need, name: str) -> str:
        sets = (objects.compatibility(*sorted(flags)) for flags in need)
        image = self._sandbox.registry.push(None if need == _PLAIN else objects.spec(*sets), name)
        self.needs[self._front.image(image)] = Timeline(need)
        return image
