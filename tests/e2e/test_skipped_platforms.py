"""In a sandbox of its own, since a profile with pools, or a node of Karpenter's, has every platform read."""

from sandbox.objects import features
from sandbox.registry_front import Front
from sandbox.stack import start_sandbox
from sandbox.waiting import wait_for
from tests.e2e.api_proxy import controller_behind_proxy
from tests.registry.content import SVE, Repo

ON_RARE = {"kubernetes.io/arch": "riscv64"}


def test_a_platform_counts_once_a_node_has_it_a_pod_asks_for_it_or_the_watch_on_nodes_breaks(binaries):
    with start_sandbox() as sandbox, Front(sandbox.registry.address) as front:
        namespace = sandbox.namespace()
        sandbox.fleet.add("common", features())

        def skipped():
            """Nothing is skipped at a moment when the watch on nodes lags."""
            repo = Repo(sandbox.registry.address)
            rare = repo.build("linux/riscv64", SVE)
            repo.index(repo.build("linux/amd64"), rare)
            name = f"before-{len(namespace.pods())}"
            namespace.run(name, repo.at(front))
            assert sandbox.admitted(namespace.wait_released(name)) == {"common"}
            return not front.seen(rare["digest"]) and repo.at(front)

        image = wait_for(skipped, "a look-up to skip the platform that no node has")
        namespace.run("waiting", image, nodeSelector=ON_RARE)
        namespace.wait_event("waiting", "NoCompatibleNodes")

        sandbox.fleet.add("rare", features(), ON_RARE)
        namespace.run("after", image)
        assert sandbox.admitted(namespace.wait_released("after")) == {"common"}

        def held():
            """Its second image keeps the pod with the controller."""
            repo = Repo(sandbox.registry.address)
            repo.index(repo.build("linux/amd64"), rare := repo.build("linux/mips", SVE))
            name = f"held-{len(namespace.pods())}"
            namespace.run(name, repo.at(front), repo.at(front, ":missing"))
            namespace.wait_event(name, "CompatibilityLookupFailed", "image not found")
            return not front.seen(rare["digest"]) and rare["digest"]

        with controller_behind_proxy(sandbox) as proxy:
            build = wait_for(held, "the controller to skip a platform")
            proxy.refuse = lambda _method, plural, _watch: (403, None) if plural == "nodes" else None
            wait_for(lambda: proxy.expire_watches() or front.seen(build), "the skipped build to be read")
