"""The start set: the files that are loaded when a container starts.

Only these make rules. The most that any file needs would be wrong, because many packages ship a build for
each CPU level behind a script that chooses among them.

The set is too large, and a need may be false, if a script could do without a program whose failure it never
checks, or if a Node app never loads one of its dependencies.
"""

from dataclasses import dataclass, field
from typing import Final

from compatgate.image.cpu_levels import CpuNeed
from compatgate.image.gpu_builds import GpuNeed
from compatgate.image.launch import Launch
from compatgate.image.markers import is_known
from compatgate.inspect import node
from compatgate.inspect.contents import Binary
from compatgate.inspect.files import Files, decoded, encoded, printable
from compatgate.inspect.layers import Unpacked
from compatgate.inspect.limits import Allowance, OutOfEffort, Unreadable
from compatgate.inspect.loader import LoadedFiles, Process, find_file
from compatgate.inspect.python.imports import imported_extensions
from compatgate.inspect.python.stated import stated_features, stated_gpus
from compatgate.inspect.starting.commands import Start, start_of
from compatgate.inspect.starting.steps import Executed, NodeApp, PythonCode
from compatgate.inspect.tree import shown

_MAX_STEPS: Final = 1_000_000


@dataclass(slots=True)
class StartSet:
    allowance: Allowance
    """What is left of the time for this image, and which limits were met."""
    programs: list[str] = field(default_factory=list)
    """The paths of the programs that start, one after another."""
    binaries: dict[bytes, Binary] = field(default_factory=dict)
    chains: dict[str, str] = field(default_factory=dict)
    """How the program comes to load each file that it does not link."""
    stated: list[CpuNeed] = field(default_factory=list)
    """The needs that packages state in their sources."""
    gpu: GpuNeed | None = None
    missing: list[str] = field(default_factory=list)
    """Programs and libraries that are not in the image. A volume may bring them."""


def start_set(image: Unpacked, launch: Launch) -> StartSet:
    """Return the files that are sure to be loaded when the image starts as `launch` says."""
    allowance = Allowance(image.budget.limits.seconds)
    return loaded_by(image, start_of(image, launch.bounded, allowance), allowance)


def loaded_by(image: Unpacked, start: Start, allowance: Allowance) -> StartSet:
    """Return the files that the steps of a start load: programs, libraries, extensions and addons."""
    image.budget.restart_steps()
    started = StartSet(allowance, missing=list(map(printable, start.missing)))
    collector = _Collector(Files(image, start.hidden), started, allowance.with_steps(_MAX_STEPS))
    for step in start.steps:
        if isinstance(step, Executed):
            collector.add_program(step)
    for step in start.steps:
        try:
            if isinstance(step, PythonCode):
                collector.add_imports(step)
            elif isinstance(step, NodeApp):
                collector.add_addons(step)
        except (OutOfEffort, Unreadable, RecursionError) as limit:
            allowance.note(limit)
    return started


class _Collector:
    def __init__(self, files: Files, started: StartSet, allowance: Allowance) -> None:
        self._files = files
        self._started = started
        self._allowance = allowance
        self._processes: dict[Executed, Process] = {}

    def add_program(self, program: Executed) -> None:
        tree = self._files.image.tree
        if not program.is_interpreter and printable(program.path) not in self._started.programs:
            self._started.programs.append(printable(program.path))
        match find_file(tree, encoded(program.path)):
            case (path, Binary() as binary) if not self._files.is_hidden(program.path):
                # A script that sets the path in a way that is not followed may be choosing among builds.
                library_path = encoded(program.library_path) if is_known(program.library_path) else None
                process = Process(tree, path, binary, library_path, encoded(program.folder), self._is_hidden)
                self._processes[program] = process
                loaded = process.start()
                self._started.binaries |= loaded.binaries
                self._started.missing += map(shown, loaded.missing)

    def add_imports(self, code: PythonCode) -> None:
        for extension in imported_extensions(code, self._files, self._allowance):
            self._started.gpu = self._started.gpu or stated_gpus(extension, self._files)
            loaded = self._opened(code.interpreter, extension.path)
            # The loader refuses these with an error that Python can catch.
            may_be_refused = loaded.missing or any(each.isa_level > 1 for each in loaded.binaries.values())
            if extension.is_optional and may_be_refused and extension.package is None:
                continue
            self._add(loaded, extension.chain)
            if need := stated_features(extension, self._files):
                self._started.stated.append(need)

    def add_addons(self, app: NodeApp) -> None:
        if process := self._processes.get(app.interpreter):
            for addon in node.addons(app, process.program, self._files, self._allowance):
                self._add(self._opened(app.interpreter, addon.path), addon.chain)

    def _opened(self, interpreter: Executed, path: str) -> LoadedFiles:
        """Return what a running program loads by opening a file. One that cannot be read is passed over."""
        if interpreter not in self._processes or self._files.is_hidden(path):
            return LoadedFiles()
        try:
            return self._processes[interpreter].open(encoded(path))
        except Unreadable as fault:
            self._allowance.note(fault)
            return LoadedFiles()

    def _add(self, loaded: LoadedFiles, chain: str) -> None:
        for path, binary in loaded.binaries.items():
            if path not in self._started.binaries:
                self._started.binaries[path] = binary
                self._started.chains[shown(path)] = printable(chain)

    def _is_hidden(self, path: bytes) -> bool:
        return self._files.is_hidden(decoded(path))
