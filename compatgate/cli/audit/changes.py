"""The change that a what-if tries, checked for the mistakes that would make it seem harmless."""

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.policies import read_policies
from compatgate.cli.inputs.source_options import SourceChoice
from compatgate.cli.render.output import warn
from compatgate.decision.cluster import ClusterView
from compatgate.operations.audit.whatif import Alteration, Altered, alter, element_names
from compatgate.placement.selector import selector_text, selects
from compatgate.policies.model import Policy
from compatgate.text import closest


def policies_to_try(choice: SourceChoice, namespace: str, namespace_given: bool) -> list[Policy]:
    policies = read_policies(choice.policy_files, namespace)
    for policy in policies:
        if not namespace_given and policy.namespace == namespace:
            warn(
                f"the policy {policy.key.name} is tried only in namespace {policy.namespace}; "
                "for another, pass -n or set its metadata.namespace"
            )
    return policies


def checked_change(cluster: ClusterView, alteration: Alteration) -> Altered:
    """Apply the change, and point out a mistyped selector or name, which would seem to break nothing."""
    nodes = cluster.fleet.nodes.values()
    for flag, selectors in (("--without", alteration.without), ("--on", alteration.on)):
        for selector in selectors:
            if not any(selects(selector, node.labels) for node in nodes):
                raise CommandError(
                    f"{flag} {selector_text(selector)} selects no node; see `kubectl get nodes --show-labels`"
                )
    altered = alter(cluster, alteration)
    for edit in dict.fromkeys(alteration.edits):
        names = element_names(cluster, edit.feature)
        if edit in altered.idle or edit.element not in names:
            what = "changes no node" if edit in altered.idle else "names something that no node publishes"
            near = None if edit.element in names else closest(edit.element, names, 0.85)
            hint = f" (did you mean {near}?)" if near else ""
            warn(f"{edit} {what}{hint}; `compatgate features {edit.element}` shows what they have")
    return altered
