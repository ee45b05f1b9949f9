"""Words that a dictionary lacks but implies: "scornfully" from "scornful", by analogy with "mournfully".

The suffixes are learned from the dictionary itself, so nothing here belongs to one language.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cortivox.models.words.lexicon import Lexicon, Pronunciation

_SHORTEST_STEM = 4  # letters
_LONGEST_SUFFIX = 6
_ENDING_LETTERS = 3
_FEWEST_EXAMPLES = 60  # of a suffix in the whole dictionary; rarer ones are coincidences
_DOUBT = 5  # imagined stems without the suffix, so that an ending of few stems proves little
_LEAST_SHARE = 0.04

_Ending = tuple[str, str]  # a stem's last letters and last phone: together they decide which suffixes it takes


class Derived(NamedTuple):
    """A word that was made from a stem and a suffix."""

    stem: str
    share: float  # of the stems that end alike, how many have this suffix in the dictionary
    pronunciation: Pronunciation


class _Suffix(NamedTuple):
    dropped: int  # letters of the stem that it replaces, as "ing" does in "making"
    letters: str
    phones: Pronunciation


def derived_words(stems: Iterable[str], lexicon: Lexicon) -> dict[str, Derived]:
    """Return the plausible forms of `stems` that `lexicon` does not have."""
    known = dict(lexicon.items())
    sounds = {
        stem: known[stem][0] for stem in stems if stem in known and stem.isalpha() and len(stem) >= _SHORTEST_STEM
    }
    shares = _suffix_shares(sounds, list(_examples(sounds, known)))
    derived: dict[str, Derived] = {}
    for stem, phones in sounds.items():
        for suffix, share in shares[_ending(stem, phones)]:
            word = stem[: len(stem) - suffix.dropped] + suffix.letters
            if word not in known and (word not in derived or derived[word].share < share):
                derived[word] = Derived(stem, share, phones + suffix.phones)
    return derived


def _ending(stem: str, phones: Pronunciation) -> _Ending:
    return stem[-_ENDING_LETTERS:], phones[-1]


def _examples(
    sounds: Mapping[str, Pronunciation], known: Mapping[str, tuple[Pronunciation, ...]]
) -> Iterator[tuple[str, _Suffix]]:
    """Yield a stem and a suffix for each known word that continues a stem, both in spelling and in sound."""
    by_beginning = defaultdict(list)
    for stem in sounds:
        by_beginning[stem].append(stem)
        by_beginning[stem[:-1]].append(stem)
    for word, pronunciations in known.items():
        for cut in range(max(len(word) - _LONGEST_SUFFIX, 1), len(word)):
            for stem in by_beginning.get(word[:cut], ()):
                if len(stem) > cut and word.startswith(stem):
                    continue  # the next cut finds it, without dropping a letter
                phones = sounds[stem]
                rests = (longer[len(phones) :] for longer in pronunciations if longer[: len(phones)] == phones)
                if rest := next(rests, None):
                    yield stem, _Suffix(len(stem) - cut, word[cut:], rest)


def _suffix_shares(
    sounds: Mapping[str, Pronunciation], examples: list[tuple[str, _Suffix]]
) -> defaultdict[_Ending, list[tuple[_Suffix, float]]]:
    """Return the suffixes that stems of each ending often take, and how often."""
    n_stems = Counter(_ending(stem, phones) for stem, phones in sounds.items())
    n_examples = Counter(suffix for _, suffix in examples)
    shares = defaultdict(list)
    for (ending, suffix), count in Counter((_ending(stem, sounds[stem]), suffix) for stem, suffix in examples).items():
        share = count / (n_stems[ending] + _DOUBT)
        if share >= _LEAST_SHARE and n_examples[suffix] >= _FEWEST_EXAMPLES:
            shares[ending].append((suffix, share))
    return shares
