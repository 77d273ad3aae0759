"""The CLI's provider of facts: it fetches what the resolver asks for, and waits for the answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Final

from compatgate.cli.inputs.parallel import for_each_image
from compatgate.cli.inputs.registries import Finder
from compatgate.cli.render.meter import meter
from compatgate.cli.render.output import counted, note, progress
from compatgate.decision.resolver import FactProvider
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Answer, Query
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.operations.lookup_results import LookupResults, details_of
from compatgate.placement.nodes import Puller
from compatgate.policies.model import Policy, PolicySet

if TYPE_CHECKING:
    from compatgate.cli.inputs.bulk import BulkFinder
    from compatgate.inspect.disk_cache import DiskScans

_READERS: Final = 4


class DirectFacts:
    def __init__(
        self,
        finder: Finder,
        recorded_scan: Callable[[ScanRequest], BinaryScan | None] = lambda _request: None,
        bulk: "BulkFinder | None" = None,
    ) -> None:
        """`recorded_scan` gives what the controller has found. Without `bulk`, images take turns."""
        self._finder = finder
        self._bulk = bulk
        self._recorded_scan = recorded_scan
        self.results = LookupResults(bulk.look_up_all if bulk else self._one_by_one)

    def provider(
        self,
        policies: Iterable[Policy],
        stakes: ScanStakes | None = None,
        pullers: frozenset[Puller] | None = None,
        may_scan: bool = True,
    ) -> FactProvider:
        """Return a provider with these policies. As with `kubectl apply`, the last of a name counts.

        Without `stakes` and `pullers`, which describe the nodes, claims are made for any node at all.
        """
        policy_set = PolicySet({policy.key: policy for policy in policies}.values())
        scan = self._scan if may_scan else self._recorded_scan
        return FactProvider(policy_set, self.results.look_up, scan, stakes or ScanStakes(), pullers)

    def scan_ahead(self, requests: Iterable[ScanRequest]) -> None:
        """Read several images at once, so that a provider later has these requests' answers at hand."""
        by_digest: defaultdict[str, list[ScanRequest]] = defaultdict(list)
        for request in filter(self._is_due, dict.fromkeys(requests)):
            by_digest[request.digest].append(request)
        if not by_digest:
            return

        def scan_all(digest: str) -> None:
            for request in by_digest[digest]:
                self._disk.scan(request)

        note(
            f"Downloading {counted(len(by_digest), 'image')} to read what the binaries need. "
            "The results are cached. To go without, leave Binaries out of --sources."
        )
        for_each_image("Reading images", list(by_digest), scan_all, _READERS)

    def _one_by_one(self, asked: Mapping[str, Sequence[Query]]) -> dict[str, Answer]:
        answers = {}
        for image, queries in asked.items():
            with progress(f"Looking up {queries[0].image}"):
                answers[image] = self._finder.look_up(image, details_of(queries))
        return answers

    def _scan(self, request: ScanRequest) -> BinaryScan | None:
        if self._is_due(request):
            with meter(f"Reading {request.image}") as on_progress:
                self._disk.scan(request, on_progress)
        recorded = self._recorded_scan(request)
        if recorded is not None and not recorded.is_outdated:
            return recorded
        own = self._disk.get(request)
        return recorded if recorded is not None and (own is None or own.failure) else own

    def _is_due(self, request: ScanRequest) -> bool:
        """Whether neither the controller nor this machine has read the image with today's reader."""
        recorded = self._recorded_scan(request)
        return (recorded is None or recorded.is_outdated) and not self._disk.is_settled(request)

    @cached_property
    def _disk(self) -> "DiskScans":
        # The decoder and the decompressors take long to import.
        from compatgate.inspect.disk_cache import DiskScans, cache_folder

        return DiskScans(self._bulk or self._finder, cache_folder())
