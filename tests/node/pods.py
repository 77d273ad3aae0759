"""Ways to look at running pods."""

import json

from compatgate.names import DECISION_ANNOTATION
from sandbox.waiting import wait_for


def containers(pod):
    return pod["status"]["containerStatuses"]


def run_by_label(namespace, name, image):
    """Until the node is labelled, a pod may be placed by name."""

    def attempt():
        namespace.delete_pod(name)
        namespace.run(name, image)
        decision = namespace.wait_released(name)["metadata"]["annotations"][DECISION_ANNOTATION]
        return json.loads(decision)["form"] == "NodeLabel"

    wait_for(attempt, "a pod to be placed by label")
