"""How a command ends: 0 for yes, 1 for no, 2 for an error."""

from typing import Final

NO: Final = 1
ERROR: Final = 2


class CommandError(Exception):
    """The question could not be answered. Each argument is one line of the message."""
