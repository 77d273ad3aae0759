"""The HTTP face of the webhook."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram

from webhook.admission import Admission
from webhook.review import MalformedReview, read_review, write_response

# The API server takes objects of up to 3 MiB, and JSON escapes can multiply that.
_MOST_BYTES = 16 * 2**20
# A larger review goes to a thread, so that it takes turns with the others.
_QUICK_BYTES = 64 * 2**10
# They mostly wait for look-ups, so there are many.
_THREADS = 64
_OUTCOMES = (
    "gated",
    "untouched",
    "placed",
    "rewritten",
    "unverified",
    "exempt",
    "rejected",
    "malformed",
    "error",
)


def create_app(admission: Admission, metrics: CollectorRegistry) -> web.Application:
    duration = Histogram(
        "compatgate_admission_duration_seconds",
        "Time taken to answer an admission review.",
        buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10),
        registry=metrics,
    )
    total = Counter("compatgate_admissions", "Admission reviews, by outcome.", ["outcome"], registry=metrics)
    outcomes = {outcome: total.labels(outcome) for outcome in _OUTCOMES}
    threads = ThreadPoolExecutor(_THREADS, "review")

    async def mutate(request: web.Request) -> web.Response:
        began, outcome, aside = time.perf_counter(), "error", asyncio.get_running_loop().run_in_executor
        try:
            body = await request.read()
            quick = len(body) <= _QUICK_BYTES
            review = read_review(body) if quick else await aside(threads, read_review, body)
            result = (quick and admission.at_once(review)) or await aside(threads, admission, review)
            outcome = result.outcome
            return web.Response(body=write_response(review.uid, result), content_type="application/json")
        except MalformedReview as error:
            outcome = "malformed"
            return web.Response(text=f"malformed AdmissionReview: {error}\n", status=400)
        finally:
            outcomes[outcome].inc()
            duration.observe(time.perf_counter() - began)

    app = web.Application(client_max_size=_MOST_BYTES)
    app.router.add_post("/mutate", mutate)
    return app
