"""Pronunciation by rule: a joint-sequence grapheme-to-phoneme model learned from a dictionary.

Each letter is aligned with the phones that it stands for, and an n-gram model is estimated over these pairs.
Words are read from their last letter to their first, since endings say much about the
vowels before them.
"""

import logging
import math
from collections import defaultdict
from typing import Self

import numpy as np

from cortivox.kernels.text.spelling import Beam, Entries, PairModel, count_pairs, read_letters
from cortivox.models.cache import Arrays, cached_arrays
from cortivox.models.words.lexicon import Lexicon, Pronunciation
from cortivox.models.words.text import strip_accents

LONGEST_WORD = 100

_LAYOUT_VERSION = 1
_ORDER = 7
_ALIGNMENT_ROUNDS = 8
_MOST_WEIGHTS = 4_194_301  # a prime, so that keys spread evenly when they must share slots
_BEAM_WIDTH = 32
_LEAST_SECOND_SHARE = 0.25  # of the best pronunciation's probability

_log = logging.getLogger(__name__)


class SpellingRules:
    """Guesses pronunciations from spelling. Immutable, so threads may share it.

    >>> rules = SpellingRules.learn(Lexicon({"bat": ["B AE T"], "tin": ["T IH N"], "nab": ["N AE B"]}))
    >>> rules.pronunciations("bin")[0]
    ('B', 'IH', 'N')
    """

    def __init__(self, arrays: Arrays, phones: tuple[str, ...]) -> None:
        for array in arrays.values():
            array.flags.writeable = False
        self._model = PairModel(*(arrays[name] for name in PairModel._fields))
        self._start, self._finals, self._pair_phones = arrays["start"][0], arrays["finals"], arrays["pair_phones"]
        self._letters = {chr(code): number for number, code in enumerate(arrays["alphabet"].tolist())}
        self._phones = phones

    @classmethod
    def learn(cls, lexicon: Lexicon) -> Self:
        """Learn from a dictionary."""
        return cls(_learn(lexicon), lexicon.phones)

    @classmethod
    def cached(cls, lexicon: Lexicon) -> Self:
        """Load what was learned from this dictionary before, or else learn it now and keep it."""
        arrays = cached_arrays("spelling", [_LAYOUT_VERSION, lexicon.digest], lambda: _learn(lexicon))
        return cls(arrays, lexicon.phones)

    def pronunciations(self, word: str) -> tuple[Pronunciation, ...]:
        """Return a lower-case word's likeliest pronunciation, and the next if it comes close.

        There is none for a word with a letter that the dictionary never uses, or of more than LONGEST_WORD letters.
        """
        letters = self._numbered_backwards(word)
        if not 0 < len(letters) <= LONGEST_WORD:
            return ()
        shares = self._read(np.array(letters, np.int32))
        best = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
        return tuple(phones for phones in best if shares[phones] >= _LEAST_SECOND_SHARE * shares[best[0]])

    def _numbered_backwards(self, word: str) -> list[int]:
        plain = "".join(letter if letter in self._letters else strip_accents(letter) for letter in word)
        if any(letter.isalnum() and letter not in self._letters for letter in plain):
            return []
        return [self._letters[letter] for letter in reversed(plain) if letter in self._letters]

    def _read(self, letters: np.ndarray) -> dict[Pronunciation, float]:
        """Return pronunciations with their relative probabilities, summed over the alignments in the beam."""
        shape = (len(letters) + 1, _BEAM_WIDTH)
        beam = Beam(np.full(shape, -np.inf, np.float32), *np.full((3, *shape), -1, np.int32))
        beam.scores[0, 0], beam.histories[0, 0] = 0, self._start
        read_letters(self._model, letters, beam, np.zeros(len(self._pair_phones), np.int32))
        places = np.flatnonzero(beam.scores[-1] > -np.inf)
        scores = beam.scores[-1, places] + self._finals[beam.histories[-1, places]]
        pairs = np.empty((len(places), len(letters)), np.int32)
        for column, row in enumerate(range(len(letters), 0, -1)):
            pairs[:, column], places = beam.pairs[row, places], beam.parents[row, places]
        shares: dict[Pronunciation, float] = defaultdict(float)
        paths = self._pair_phones[pairs].reshape(len(pairs), -1).tolist()
        for path, share in zip(paths, np.exp(scores - scores.max()).tolist(), strict=True):
            shares[tuple([self._phones[phone] for phone in path if phone >= 0])] += share
        shares.pop((), None)
        return shares


def _learn(lexicon: Lexicon) -> Arrays:
    from cortivox.models.ngram.kneser_ney import kneser_ney
    from cortivox.models.ngram.sentences import Sentences

    _log.info("Learning from the dictionary how to pronounce words that it lacks; this happens once.")
    spellings, phone_ids, phone_starts = _entries_of(lexicon)
    n_letters = np.array([len(spelling) for spelling in spellings])
    code_points = np.frombuffer("".join(spellings).encode("utf-32-le"), "<u4").astype(np.int64)
    coder = _ChunkCoder(len(lexicon.phones), np.diff(phone_starts) / n_letters)
    alphabet, letters = np.unique(code_points, return_inverse=True)
    letter_starts = np.concatenate([[0], np.cumsum(n_letters)])
    entries = Entries(letters * coder.n_chunks, letter_starts, coder.chunks(phone_ids), phone_starts)
    keys = _align(entries, len(alphabet) * coder.n_chunks)
    is_aligned = keys[letter_starts[:-1]] >= 0
    pair_keys, pairs = np.unique(keys[keys >= 0][::-1], return_inverse=True)
    used_letters, letter_starts = np.unique(pair_keys // coder.n_chunks, return_index=True)
    names = [str(pair) for pair in range(len(pair_keys))]
    # A dictionary in which nothing aligns gives an empty alphabet, so its one-word model is never consulted.
    sentences = Sentences.of_ids(names, pairs, n_letters[is_aligned][::-1]) if names else Sentences.of([["0"]])
    automaton = kneser_ney(sentences, _ORDER).automaton()
    by_source = np.lexsort((automaton.labels, automaton.sources))
    model = PairModel(
        letter_starts=np.append(letter_starts, len(pair_keys)).astype(np.int32),
        arc_starts=np.searchsorted(automaton.sources[by_source], np.arange(len(automaton.finals) + 1)).astype(np.int32),
        pairs=automaton.labels[by_source],
        targets=automaton.targets[by_source],
        log_probs=automaton.log_probs[by_source],
        shorter=automaton.shorter,
        backoffs=automaton.backoffs,
    )
    return model._asdict() | {
        "start": np.array([automaton.start], np.int32),
        "finals": automaton.finals,
        "alphabet": alphabet[used_letters],
        "pair_phones": coder.phones(pair_keys % coder.n_chunks),
    }


def _entries_of(lexicon: Lexicon) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return each pronunciation's spelling, all their phones end to end, and where each begins."""
    arrays = lexicon.to_arrays()
    n_variants = np.diff(arrays["word_starts"]).tolist()
    spellings = [word for word, count in zip(lexicon, n_variants, strict=True) for _ in range(count)]
    return spellings, arrays["phone_ids"], arrays["pronunciation_starts"].astype(np.int64)


def _align(entries: Entries, n_keys: int) -> np.ndarray:
    """Return the key of each letter's pair after expectation-maximisation; -1 in entries that cannot be aligned."""
    weights = np.full(min(n_keys, _MOST_WEIGHTS), 0.1)
    # Starting from "one letter, one phone" keeps a small dictionary from settling on anything stranger.
    one_phone = entries.chunks[:-1, 1]
    for letter_key in np.unique(entries.letter_keys) if n_keys <= _MOST_WEIGHTS else ():
        weights[letter_key + np.arange(one_phone.min(), one_phone.max() + 1)] = 1
    grid = np.empty((2, LONGEST_WORD + 1, LONGEST_WORD + 1))
    keys = np.empty(len(entries.letter_keys), np.int64)
    for _ in range(_ALIGNMENT_ROUNDS):
        counts = np.zeros_like(weights)
        keys.fill(-1)
        count_pairs(entries, weights, grid, counts, keys)
        weights = counts / max(counts.max(), 1)
    return keys


class _ChunkCoder:
    """Numbers short runs of phones: each phone is one digit, and the digit zero is no phone."""

    def __init__(self, n_phones: int, phones_per_letter: np.ndarray) -> None:
        self._base = n_phones + 1
        needed = math.ceil(np.quantile(phones_per_letter, 0.9))  # two for an alphabet, more for a syllabary
        self._longest = min(max(needed, 2), 4, int(math.log(2**40, self._base)))
        self.n_chunks = self._base**self._longest

    def chunks(self, phone_ids: np.ndarray) -> np.ndarray:
        """Return (n_phones + 1, longest + 1) codes of the chunk that starts at each position, by its length."""
        digits = np.concatenate([phone_ids.astype(np.int64) + 1, np.zeros(self._longest, np.int64)])
        windows = np.lib.stride_tricks.sliding_window_view(digits, self._longest)
        return np.pad(np.cumsum(windows * self._base ** np.arange(self._longest), axis=1), ((0, 0), (1, 0)))

    def phones(self, codes: np.ndarray) -> np.ndarray:
        """Return (n_codes, longest) phone numbers, padded with -1."""
        return (codes[:, None] // self._base ** np.arange(self._longest) % self._base - 1).astype(np.int32)
