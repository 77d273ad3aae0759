"""What becomes of a pod while the source Binaries has no result for one of its images."""

from compatgate.config.fields import format_duration
from compatgate.config.model import Profile
from compatgate.decision.needs import Needs
from compatgate.decision.outcomes import Hold, Note
from compatgate.names import EventReason


def wait_for_reading(needs: Needs, profile: Profile, now: float) -> Hold | None:
    image = next((image for image in needs.images if image.unread), None)
    left = profile.binaries_wait - (0 if needs.reading_since is None else now - needs.reading_since)
    if image is None or left <= 0:
        return None
    note = (
        f"Waiting for the binaries of {image.shown} to be read, which happens once for each image and "
        f"program. After {format_duration(profile.binaries_wait)} the pod goes on without that check"
    )
    return Hold(((EventReason.CHECK_PENDING, note),), at_most=left)


def unread_notes(needs: Needs) -> tuple[Note, ...]:
    """For a pod that goes on all the same."""
    late = "they have not been read yet, and it waits no longer than the profile's binariesWait"
    return tuple(
        (
            EventReason.BINARIES_NOT_READ,
            f"The pod goes on without checking the binaries of {image.shown}: {image.unreadable or late}",
        )
        for image in needs.images
        if image.unread or image.unreadable
    )
