"""Writes the record of a requirement again when it is deleted while pods still go by it."""

from collections.abc import Iterable
from dataclasses import replace

from compatgate.cluster.records import RequirementRecord
from compatgate.image.reference import pinned
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.objects import Key
from compatgate.placement.view import view_of
from controller.needs import NeedsReader
from controller.placed.pods import PlacedPod
from controller.reconciler import Context, Reconciler

_RETRY_SECONDS = 30.0


class RecordRestorer(Reconciler[Key]):
    """From memory if the deletion was seen. Otherwise from the sources, which may have changed since."""

    def __init__(self, context: Context, needs: NeedsReader) -> None:
        super().__init__(context, "lost-records")
        self._needs = needs
        self._by_query = needs.follower(self._wake)

    def watch(self) -> None:
        self.caches.requirements.on_change(self._record_changed)
        super().watch()

    def reconcile(self, key: Key) -> Outcome:
        pod = self.caches.placed.get(key)
        if pod is None or not (lost := self._lost(pod)) or (body := self.api.find_pod(key)) is None:
            self._by_query.follow(key, ())
            return Done()
        view, digests = view_of(body), {each.image: each.digest for each in pod.receipt.images}
        checked = (
            replace(c, image=pinned(c.image, d)) if (d := digests.get(c.image)) else c
            for c in view.containers
        )
        profile = self.caches.profiles.for_placed_pod(key.namespace)
        needs = self._needs.read(key, replace(view, containers=tuple(checked)), profile, self._by_query)
        for requirement in needs.requirements:
            if requirement.key in lost:
                self.records.ensure(requirement, labelled=requirement.key in pod.labels)
        return Again(_RETRY_SECONDS)

    def resume(self) -> None:
        """One pod for each kind of receipt will do."""
        if self.caches.whole():
            examples = {pod.receipt: (key, pod) for key, pod in self.caches.placed.snapshot().items()}
            self._wake(key for key, pod in examples.values() if self._lost(pod))

    def _lost(self, pod: PlacedPod) -> set[str]:
        return {key for key in pod.receipt.requirements if self.records.get(key) is None}

    def _wake(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.loop.queue.add(key)

    def _record_changed(
        self, _key: Key, old: RequirementRecord | None, new: RequirementRecord | None
    ) -> None:
        if old and not new:
            receipts = {pod.receipt for pod in self.caches.placed.snapshot().values()}
            key = old.requirement.key
            if old.labelled or self.records.in_use(key) or any(key in each.requirements for each in receipts):
                self.records.restore(old)
