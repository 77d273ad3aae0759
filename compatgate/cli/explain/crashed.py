"""What `explain` adds for a pod that crashed as if on the wrong CPU. No I/O."""

from collections.abc import Iterator
from dataclasses import replace

from compatgate.cli.explain.circumstances import audit_hint
from compatgate.cli.explain.facts import NamespaceFacts
from compatgate.cli.explain.report import CrashReport, Explanation
from compatgate.objects import key_of
from compatgate.operations.audit.crash_policy import policy_for
from compatgate.operations.audit.crashes import Crash
from compatgate.text import some


def with_crashes(explanation: Explanation, facts: NamespaceFacts) -> Explanation:
    """Put the crashes first, since they outweigh whatever is known of the pod's needs."""
    namespace = key_of(facts.pod.body).namespace
    reports = []
    lines: list[str] = []
    for crash in facts.crashes:
        policy = None if facts.known_cause else policy_for(crash, namespace)
        reports.append(
            CrashReport(crash.image, crash.cause, crash.crashed_on, crash.runs_on, crash.flags, policy)
        )
        lines += _described(crash, facts.pod.node)
        if policy and facts.choice and not facts.choice.enabled:
            lines.append("The policy below takes effect once compatgate enforces in the namespace.")
        elif not policy and not facts.known_cause:
            lines.append(_without_policy(crash, facts))

    conclusion, *circumstances = explanation.summary
    if explanation.placeable and facts.known_cause:
        conclusion = (
            f"That node does not meet {facts.known_cause}. Delete the pod, so that it is placed again."
        )
    elif explanation.placeable:
        conclusion = "No known requirement excludes that node."
        if not explanation.judged:
            conclusion = "compatgate has reported nothing against that node."
    return replace(
        explanation, placeable=False, summary=[*lines, conclusion, *circumstances], crashes=reports
    )


def _described(crash: Crash, node: str) -> Iterator[str]:
    yield f"It crashed: {crash.image} ended with {crash.cause} on {node}."
    if others := [name for name in crash.crashed_on if name != node]:
        yield f"In this namespace the image also crashed on {some(others)}."
    if crash.runs_on:
        yield f"In this namespace the image runs on {some(crash.runs_on)}."
    if crash.flags:
        yield f"Every node where it runs has, and every node where it crashed lacks: {some(crash.flags, 12)}."


def _without_policy(crash: Crash, facts: NamespaceFacts) -> str:
    draft = f"`compatgate draft {crash.image}` reads the image's needs from its binaries."
    if "nodes" in facts.forbidden or "nodefeatures" in facts.forbidden:
        return f"{audit_hint(facts)} prints a policy that keeps it off such nodes. {draft}"
    return f"Nothing tells that node from the others. {draft}"
