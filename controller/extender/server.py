"""The extender over TLS. It shares the controller's process, since it answers from the live index."""

import logging
import ssl
from collections.abc import Callable

import orjson
from flask import Flask, Response, request

from compatgate.kube.decoding import decode
from compatgate.kube.errors import ApiError
from compatgate.runtime.flags import Address
from compatgate.runtime.serving import Server
from compatgate.text import plain
from controller.extender.verbs import BadRequest, Extender, Unanswerable

log = logging.getLogger(__name__)

# Without nodeCacheCapable, the scheduler sends every Node whole.
_MOST_BYTES = 128 * 2**20


def answer(extender: Extender, path: str, body: bytes) -> tuple[int, object]:
    verbs = {"/filter": extender.filter, "/prioritize": extender.prioritize}
    if path not in verbs:
        return 404, {"Error": "the verbs are /filter and /prioritize"}
    try:
        return 200, verbs[path](decode(body))
    except (BadRequest, orjson.JSONDecodeError) as error:
        return 400, {"Error": str(error) if isinstance(error, BadRequest) else "the body is not JSON"}
    except (Unanswerable, ApiError) as error:
        # Only `filter` has a field for an error, and only there does the message reach the pod's events.
        return 200 if path == "/filter" else 503, {"Error": plain(str(error), 500)}
    except Exception:
        log.exception("the extender failed")
        return 500, {"Error": "compatgate failed; see its log"}


def serve_extender(address: Address, extender: Extender, tls: Callable[[], ssl.SSLContext]) -> Server:
    app = Flask("extender", static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_BYTES

    @app.post("/<verb>")
    def call(verb: str) -> Response:
        status, result = answer(extender, f"/{verb}", request.get_data(cache=False))
        return Response(orjson.dumps(result), status, mimetype="application/json")

    return Server(address, app, tls)
