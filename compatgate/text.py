"""Other people's text, read and made safe to show."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence

_INTEGER = re.compile(r"([+-]?)0*([1-9][0-9]{0,18}|0)")


def plain(text: str, limit: int | None = None) -> str:
    """Return `text` as one printable line of at most `limit` bytes of UTF-8.

    Control characters become visible escapes, so they cannot forge a line or steer a terminal.
    """
    if limit is not None:
        text = text[: limit + 1]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    if limit is not None and len(encoded := text.encode()) > limit:
        return encoded[: limit - 3].decode(errors="ignore") + "..."
    return text


def decoded(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, as YAML and JSON allow."""
    return data.decode(json.detect_encoding(data))


def int64(text: str | None) -> int | None:
    """Parse a sign and ASCII digits, within 64 bits, as Go's ParseInt does. Return None for all else."""
    match = _INTEGER.fullmatch(text or "")
    if match is None:
        return None
    sign, digits = match.groups()
    number = int(sign + digits)
    return number if -(2**63) <= number < 2**63 else None


def closest(word: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the name that a mistyped `word` probably stands for."""
    by_folded = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word[:80].lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def quoted(text: str) -> str:
    """Return the start of `text` in double quotes, safe to show in a message."""
    return f'"{plain(text, 80)}"'


def some(names: Sequence[str], most: int = 3) -> str:
    """Name a few of these, and count the rest."""
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"
