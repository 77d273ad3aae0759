"""The controller, which places gated pods and watches over them afterwards.

Threads:
- One for each informer. It runs handlers, which only update the fleet and queue keys.
- `controller.workers` for the gate, and a few for each other reconciler. Only the leader reconciles.
- `controller.binaries.concurrency`, which wait for the child processes that read images.
- Three for the fleet, which match slow specs outside its lock.
- A limited number for each registry, which look up images and wake the pods that wait.
- Others write events, renew the Lease, and serve probes, bind checks and the extender.

Locks, under none of which a request may be made:
- The fleet's is private. `Fleet.view()` holds it, and the fleet's listeners run under it.
- The lookup cache's is never taken inside a view of the fleet.
- That of a store, a queue, a dependency index or the scanner may be taken inside a view. Under it only a
  queue's lock may be taken, except that the scanner may also take its store's.
"""
