"""What the flags ask of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass

from compatgate.cli.inputs.source_options import SourceChoice
from compatgate.config.model import Profile
from compatgate.names import DEFAULT_PROFILE, SourceName
from compatgate.operations.audit.whatif import Alteration


@dataclass(frozen=True, slots=True)
class AuditRequest:
    namespace: str | None
    """None for all."""
    files: Sequence[str]
    """The manifests to judge, in place of the cluster's workloads."""
    node_files: Sequence[str]
    """The files that describe the nodes, in place of the cluster's."""
    choice: SourceChoice
    alteration: Alteration
    pull_secrets: bool = False
    allow_empty: bool = False

    @property
    def offline(self) -> bool:
        """Whether files give everything, so that no kubeconfig is read."""
        return bool(self.files and self.node_files)

    @property
    def sources(self) -> tuple[SourceName, ...]:
        return self.choice.enabled(Profile(name=DEFAULT_PROFILE).sources)
