"""How large the layers of speech may be when they are written out in full."""

from cortivox.errors import InputError

MAX_WORDS = 3_000
MAX_POSITIONS = 12_000
MAX_PHONES = 200_000
MAX_ARCS = 2_000_000

_ALTERNATIVE = "the gated search takes any size"


def refuse_past(limit: int, count: int, what: str) -> None:
    """Raise InputError if the layers cannot take `count` of something."""
    if count > limit:
        raise InputError(
            f"full layers take at most {limit:,} {what}, but what may be said has {count:,}; {_ALTERNATIVE}"
        )
