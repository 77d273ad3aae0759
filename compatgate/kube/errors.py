"""One exception for each status that callers tell apart."""

from compatgate.objects import Json

_LONGEST_RETRY_AFTER = 120.0


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""


class Unreachable(ApiError):
    """No answer, or half of one. A write may or may not have happened."""


class BadKubeconfig(ApiError):
    pass


class Fenced(ApiError):
    """A write was not sent, as this replica has lost the Lease or the decision behind it is too old."""


class Unauthorized(ApiError):
    pass


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object changed since it was read, or exists already."""


class Gone(ApiError):
    """The resource version or page token is too old."""


class Refused(ApiError):
    """Validation or admission turned the request down."""


class TooManyRequests(ApiError):
    pass


def error_for(status: int, body: Json, retry_after: str = "") -> ApiError:
    """`retry_after` is the header. An error within a watch has the same number in its body."""
    details = body.get("details")
    asked = retry_after.strip() or str(details.get("retryAfterSeconds") if isinstance(details, dict) else "")
    seconds = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0.0
    kind = {
        400: Refused,
        401: Unauthorized,
        403: Forbidden,
        404: NotFound,
        409: Conflict,
        410: Gone,
        413: Refused,
        422: Refused,
        429: TooManyRequests,
    }.get(status, ApiError)
    return kind(str(body.get("message") or f"the API server answered {status}"), status, seconds)
