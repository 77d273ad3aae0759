"""Reads an image for its author, and words the result as a spec or a policy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import yaml

from compatgate.image.cpu_levels import CpuNeed, rule_lines
from compatgate.image.gpu_builds import GpuNeed
from compatgate.image.launch import Launch
from compatgate.inspect.builds import ImageBuild
from compatgate.inspect.evidence import needs_at_start
from compatgate.inspect.hints import hints
from compatgate.inspect.layers import OnProgress, unpacked
from compatgate.inspect.limits import ReadLimits
from compatgate.inspect.start import start_set
from compatgate.inspect.tree import shown
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.text import plain

_LINE: Final = 600


@dataclass(frozen=True, slots=True)
class BuildDraft:
    platform: str
    """The platform in the index, or `ANY_PLATFORM` for an image that is not an index."""
    stated_platform: str = ""
    layers: int = 0
    entries: int = 0
    programs: Sequence[str] = ()
    files: Sequence[str] = ()
    """The ELF files of the start set."""
    missing: Sequence[str] = ()
    needs: tuple[CpuNeed, ...] = ()
    hints: Sequence[str] = ()
    skipped: str = ""
    """Why the build was not read, if it was not."""
    gpu: GpuNeed | None = None
    limits_met: Sequence[str] = ()
    """Why some scripts or sources were not followed to their end."""
    requires_gpu: bool = False
    """Whether `gpu` is to be a rule. An image that can use a GPU may also run without one."""

    @property
    def has_rules(self) -> bool:
        return bool(self.needs) or (self.requires_gpu and self.gpu is not None)

    def account(self) -> Iterator[str]:
        """Yield sentences on what was read, and on what was found that makes no rule."""
        if self.skipped:
            yield f"Not read: {self.skipped}."
            return
        yield f"Layers read: {self.layers}. Entries in them: {self.entries:,}."
        if self.programs:
            yield f"It starts {', then '.join(self.programs)}. ELF files that this loads: {len(self.files)}."
        elif not self.missing:
            yield "It names no program to start; name one with --command."
        if self.missing:
            yield f"Not found in the image, so not read: {', '.join(dict.fromkeys(self.missing))}."
        yield from (f"Not followed to the end: {limit}." for limit in self.limits_met)
        if self.gpu and not self.requires_gpu:
            yield f"Not a rule without --gpu: {self.gpu.reason}."
        if self.requires_gpu and not self.gpu:
            yield "No rule for --gpu: it was not found to import a CUDA build of torch."
        yield from (f"Not a rule: {hint}" for hint in self.hints)


def draft_build(
    platform: str,
    build: ImageBuild,
    launch: Launch,
    limits: ReadLimits,
    on_progress: OnProgress | None = None,
) -> BuildDraft:
    with unpacked(build, limits, on_progress) as image:
        started = start_set(image, launch)
        needs = needs_at_start(image, started)
        return BuildDraft(
            platform,
            build.platform,
            len(build.layers),
            image.budget.entries,
            started.programs,
            list(map(shown, started.binaries)),
            started.missing,
            needs,
            hints(image, started, needs),
            gpu=started.gpu,
            limits_met=list(started.allowance.limits_met),
        )


def as_spec(image: str, digest: str | None, builds: Sequence[BuildDraft]) -> str:
    """Return a spec for each build that needs something, as `show` prints them and `attach` takes them."""
    documents = [_spec_lines(build) for build in builds if build.has_rules]
    return _file(image, digest, builds, documents)


def as_policy(image: str, repository: str, digest: str, builds: Sequence[BuildDraft]) -> str:
    """Return a ClusterCompatibilityPolicy for each build that needs something."""
    documents = [_policy_lines(build, repository, digest) for build in builds if build.has_rules]
    return _file(image, digest, builds, documents)


def _spec_lines(build: BuildDraft) -> list[str]:
    lines = [*_comments(build), "version: v1alpha1", *_compatibilities(build)]
    if build.platform != ANY_PLATFORM:
        lines.insert(0, f"# Platforms: {build.platform}")
    return lines


def _policy_lines(build: BuildDraft, repository: str, digest: str) -> list[str]:
    architecture = build.platform.partition("/")[2]
    stem = re.sub(r"[^a-z0-9]+", "-", repository.rpartition("/")[2])[:35].strip("-") or "image"
    short_digest = digest.partition(":")[2][:12]
    name = "-".join(part for part in (stem, short_digest, architecture) if part)
    lines = [
        *_comments(build),
        "apiVersion: compatgate.io/v1alpha1",
        "kind: ClusterCompatibilityPolicy",
        "metadata:",
        f"  name: {name}",
        "spec:",
        "  images:",
        f'  - repository: "{repository}"',
        f'    digests: ["{digest}"]',
    ]
    if architecture:
        lines.append(f"  architectures: [{architecture}]")
    return lines + [f"  {line}" for line in _compatibilities(build)]


def _file(image: str, digest: str | None, builds: Sequence[BuildDraft], documents: list[list[str]]) -> str:
    """Join the documents, under a comment on the image and on the builds that need nothing."""
    header = [_comment(f"Drafted from {image}")]
    if digest:
        header.append(f"# Digest: {digest}")
    header.append("# Only the programs that start were read, so the image may need more than this.")
    for build in builds:
        if not build.has_rules:
            header.append(_comment(f"No rule for {build.platform}."))
            header += [f"#   {plain(line, _LINE)}" for line in build.account()]
    body = "\n---\n".join("\n".join(lines) for lines in documents)
    return "\n".join([*header, body, ""])


def _compatibilities(build: BuildDraft) -> Iterator[str]:
    yield from ("compatibilities:", "- description: Read from the image's binaries", "  rules:")
    for need in build.needs:
        if need.chain:
            yield "  " + _comment(f"{need.reason}.")
        yield "  " + _comment(f"{need.file}: {need.evidence}.")
        yield from (f"  {line}" for line in rule_lines(need.level))
    if build.gpu and build.requires_gpu:
        yield "  " + _comment(f"{build.gpu.reason}.")
        rules = yaml.safe_dump(build.gpu.rules(), sort_keys=False, default_flow_style=None)
        yield from (f"  {line}" for line in rules.splitlines())


def _comments(build: BuildDraft) -> list[str]:
    return list(map(_comment, build.account()))


def _comment(text: str) -> str:
    return f"# {plain(text, _LINE)}"
