"""The costs and beams of a search."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from cortivox.errors import InputError

_COUNTS = {
    "frames_per_step": (1, 2),
    "min_active": (0, 1_000_000),
    "max_active": (1, 1_000_000),
    "lookahead_steps": (1, 1000),
    "block_steps": (1, 1000),
}
_POSITIVE = ("language_weight", "garbage_cost", "beam", "word_beam", "lattice_beam")


@dataclass(frozen=True)
class SearchSettings:
    """All scores are in the nats of the acoustic scores. The defaults suit Gaussian models at 10 ms steps."""

    language_weight: float = 8.0  # multiplies the language model's log probabilities
    word_penalty: float = -10.0
    silence_penalty: float = -5.0
    noise_penalty: float = -25.0
    garbage_cost: float = float("inf")  # by how much the garbage phone trails the best senone at each step
    frames_per_step: int = 1  # how many of the HMMs' own frames a row of scores stands for: 1 or 2
    transition_weight: float = 1.0

    beam: float = 110.0
    word_beam: float = 1.0  # the share of the beam inside which a path may end a word
    min_active: int = 100  # the beam widens, up to double, to keep this many HMMs
    max_active: int = 1500  # the beam narrows to keep about this many HMMs
    lattice_beam: float = 60.0
    language_lookahead: float = 0.75  # how far pruning trusts the best language score that a path can still get
    phone_change: float = -10.0  # what the acoustic look-ahead charges for each phone, in place of a language model
    lookahead_steps: int = 20
    block_steps: int = 16  # steps that share one look-ahead pass

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _COUNTS:
                least, most = _COUNTS[name]
                if not (isinstance(value, Integral) and least <= int(value) <= most):
                    raise InputError(f"{name} is {value!r}, expected a whole number from {least} to {most:,}")
            elif not isinstance(value, Real) or math.isnan(value):
                raise InputError(f"{name} is {value!r}, expected a number")
            elif name in _POSITIVE and value <= 0:
                raise InputError(f"{name} is {value!r}, expected more than 0")
