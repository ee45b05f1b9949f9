"""Added words as a tree of letters, whose arcs are all the tokens that spell them, in any case and with any accents."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cortivox.errors import InputError
from cortivox.kernels.search.transducer import ROOT
from cortivox.models.ctc.units import OPENER
from cortivox.models.pretrained.tokens import Tokens
from cortivox.models.words.strings import fold
from cortivox.models.words.text import strip_accents

_BETWEEN_WORDS = re.compile(r"[\s-]+")


class Bonus(NamedTuple):
    """What an added word gains, in nats. A short one gains less, since more speech resembles it."""

    per_letter: float
    most: float
    lead: float  # the power of the share of its letters that gives the share of the gain that is lent so far


class BoostTree(NamedTuple):
    """The fields of `Bias` that have these names."""

    arcs: np.ndarray
    targets: np.ndarray
    lent: np.ndarray
    earned: np.ndarray


def plain_spelling(text: str) -> str:
    """Return the form in which words and tokens are compared.

    >>> plain_spelling("Zoë Saint-Cyr")
    'zoe▁saint▁cyr'
    """
    return _BETWEEN_WORDS.sub(OPENER, strip_accents(fold(text)).replace("ς", "σ"))  # no token has a final sigma


def boost_tree(boosts: Mapping[str, float], tokens: Tokens, bonus: Bonus) -> BoostTree:
    """Return the tree of some words, each with a factor on its probability."""
    spelled_by = defaultdict(list)
    for token, name in enumerate(tokens.names if boosts else ()):
        spelled_by[plain_spelling(name)].append(token)
    longest = max(map(len, spelled_by), default=0)
    signs = set("".join(spelled_by))
    nodes, arcs = {"": ROOT}, dict[int, int]()
    lent, earned = defaultdict[int, float](float), defaultdict[int, float](float)
    for word, boost in boosts.items():
        text = OPENER + "".join(sign for sign in plain_spelling(word) if sign in signs)
        if lacking := [sign for sign in plain_spelling(word) if sign.isalnum() and sign not in signs]:
            raise InputError(
                f"the added word {word!r} cannot be written with the model's tokens: they lack {lacking[0]!r}"
            )
        if len(text) == 1:
            raise InputError(f"the added word {word!r} has no letters")
        gain = min(bonus.per_letter * (len(text) - 1), bonus.most) + math.log(boost)
        for end in range(1, len(text) + 1):
            node = nodes.setdefault(text[:end], len(nodes))
            lent[node] = max(lent[node], gain * ((end - 1) / (len(text) - 1)) ** bonus.lead)
            for start in range(max(0, end - longest), end):
                first_arc = nodes[text[:start]] * len(tokens.names)
                arcs.update((first_arc + token, node) for token in spelled_by.get(text[start:end], ()))
        earned[node] = gain
    keys, targets = np.array(sorted(arcs.items()), np.int64).reshape(-1, 2).T.copy()
    return BoostTree(keys, targets, *(np.array([gains[node] for node in nodes.values()]) for gains in (lent, earned)))
