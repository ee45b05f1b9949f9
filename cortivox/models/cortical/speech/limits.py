"""How large the layers of speech may be."""

from cortivox.errors import InputError

MAX_WORDS = 3_000
MAX_POSITIONS = 12_000
MAX_PHONES = 200_000
MAX_ARCS = 2_000_000

_ALTERNATIVE = "use --search viterbi, or a smaller --lm, --grammar or --phrases"


def refuse_past(limit: int, count: int, what: str) -> None:
    """Raise InputError if the cortical search cannot take `count` of something."""
    if count > limit:
        raise InputError(
            f"the cortical search takes at most {limit:,} {what}, but what may be said has {count:,}; {_ALTERNATIVE}"
        )
