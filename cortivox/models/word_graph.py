"""What may be said and how it sounds, as the flat arrays that the beam search walks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from cortivox.errors import ModelError
from cortivox.kernels.search.layout import BEGIN, HISTORY, INSIDE, NO_HISTORY, NODE, PAUSE, ROOT, Graph
from cortivox.kernels.simd.vectors import WIDEST
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.automaton import WordAutomaton
from cortivox.models.words.strings import StringTable

GARBAGE = "<garbage>"  # a word, and its one phone, that fits any sound at a fixed cost for each step
LAYOUT_VERSION = 1  # part of the cache key

Pronounce = Callable[[str], Sequence[Sequence[str]]]


class WordGraph:
    """A tree of pronunciations with the words that may follow each history. Immutable."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        for array in arrays.values():
            array.flags.writeable = False  # also keeps the kernels to one signature
        # The cache forgets that records are aligned, which would make them another type to the compiler.
        self.arrays = arrays = {
            **arrays,
            "nodes": arrays["nodes"].view(NODE),
            "histories": arrays["histories"].view(HISTORY),
        }
        self.kernel = Graph(*(arrays[name] for name in Graph._fields))
        self.words = StringTable(arrays["words"])
        self.word_ids = arrays["word_ids"]  # of each pronunciation
        self._spoken: dict[int, tuple[str, tuple[int, ...]]] = {}
        self.start, self.longest_list, self.deepest_backoff = map(int, arrays["numbers"])

    @cached_property
    def unpronounced(self) -> np.ndarray:
        """The ids of the words that were left out for want of a pronunciation."""
        return np.flatnonzero(np.bincount(self.word_ids, minlength=len(self.words)) == 0)

    def spoken(self, pronunciation: int) -> tuple[str, tuple[int, ...]]:
        """Return the word and the phones of a pronunciation."""
        if (known := self._spoken.get(pronunciation)) is None:
            first, stop = self.arrays["phone_starts"][pronunciation : pronunciation + 2].tolist()
            phones = tuple(self.arrays["phones"][first:stop].tolist())
            known = self._spoken[pronunciation] = self.words[self.word_ids.item(pronunciation)], phones
        return known


def compile_graph(automaton: WordAutomaton, pronounce: Pronounce, phones: PhoneSet) -> WordGraph:
    """Join an automaton with its words' pronunciations. Those that need a phone which `phones` lacks are left out."""
    spoken = _sorted_pronunciations(automaton.words, pronounce, phones)
    word_ids = np.array([word for _, word in spoken], np.int32)
    phone_starts = np.cumsum([0] + [len(sounds) for sounds, _ in spoken])
    flat_phones = np.fromiter(chain.from_iterable(sounds for sounds, _ in spoken), np.int32, phone_starts[-1])
    histories, entries = _entry_lists(automaton, word_ids)
    longest_list = (histories["stop"] - histories["first"]).max()
    return WordGraph(
        {
            "nodes": _tree(flat_phones, phone_starts, phones.silence),
            "histories": histories,
            **entries,
            "words": StringTable.of(automaton.words).text,
            "word_ids": word_ids,
            "phones": flat_phones,
            "phone_starts": phone_starts,
            "numbers": np.array([automaton.start, longest_list, _deepest_backoff(automaton.shorter)]),
        }
    )


def with_words(graph: WordGraph, added: WordAutomaton, pronounce: Pronounce, phones: PhoneSet) -> WordGraph:
    """Return a graph that also allows what `added` does. History 0 of both is the same: an n-gram model's empty one.

    The new pronunciations form a second tree under the same root, so nothing has to be numbered again.
    """
    old = graph.arrays
    new = compile_graph(replace(added, start=0), pronounce, phones).arrays
    n_pronunciations, n_histories = len(old["word_ids"]), len(old["histories"])
    renumbered = np.concatenate([[0], n_histories + np.arange(len(new["histories"]) - 1), [NO_HISTORY]]).astype(
        np.int32
    )

    # The old empty list moves to the end, where the new one follows it.
    empty = slice(*old["histories"][["first", "stop"]][0].item())
    shifted = {"pronunciations": new["pronunciations"] + n_pronunciations, "targets": renumbered[new["targets"]]}
    entries = {
        name: np.concatenate([old[name], old[name][empty], shifted.get(name, new[name])])
        for name in ("pronunciations", "log_probs", "targets")
    }
    histories = new["histories"].copy()
    histories["shorter"] = renumbered[histories["shorter"]]
    for field in ("first", "stop"):
        histories[field] += len(old["targets"]) + empty.stop - empty.start
    merged = np.concatenate([old["histories"], histories[1:]])
    merged["first"][0], merged["stop"][0] = len(old["targets"]), histories["stop"][0]
    return WordGraph(
        {
            "nodes": _graft(old["nodes"], new["nodes"], n_pronunciations),
            "histories": merged,
            **entries,
            "words": StringTable.of([*graph.words, *added.words]).text,
            "word_ids": np.concatenate([old["word_ids"], new["word_ids"] + len(graph.words)]),
            "phones": np.concatenate([old["phones"], new["phones"]]),
            "phone_starts": np.concatenate([old["phone_starts"][:-1], new["phone_starts"] + len(old["phones"])]),
            "numbers": old["numbers"] + new["numbers"],
        }
    )


def _sorted_pronunciations(words: Sequence[str], pronounce: Pronounce, phones: PhoneSet) -> list[tuple[tuple, int]]:
    numbers = {name: number for number, name in enumerate((*phones.names, GARBAGE))}
    spoken = set()
    for index, word in enumerate(words):
        for sounds in [(GARBAGE,)] if word == GARBAGE else pronounce(word):
            numbered = tuple(map(numbers.get, sounds))
            if numbered and None not in numbered:
                spoken.add((numbered, index))
    return sorted(spoken)


def _tree(phones: np.ndarray, starts: np.ndarray, silence: int) -> np.ndarray:
    """Number the nodes by depth and then by pronunciation, which makes each node's children adjacent."""
    lengths = starts[1:] - starts[:-1]
    owners, places = np.arange(len(lengths)).repeat(lengths), np.arange(len(phones))
    depths = places - starts[owners]
    # A phone opens a node once its pronunciation has parted from the one before.
    earlier = places - lengths[owners - 1]
    differs = (earlier < 0) | (earlier >= starts[owners]) | (phones != phones.take(earlier, mode="clip"))
    is_new = np.maximum.accumulate(np.where(differs, places, -1)) >= starts[owners]
    order = depths.argsort(kind="stable")
    node_of = np.empty_like(places)
    node_of[order] = PAUSE + is_new[order].cumsum()
    openers = order[is_new[order]]

    nodes = np.zeros(PAUSE + 1 + len(openers), NODE)
    spoken, is_inside = nodes[PAUSE + 1 :], depths[openers] > 0
    spoken["phone"], spoken["position"] = phones[openers], np.where(is_inside, INSIDE, BEGIN)
    spoken["first"] = owners[openers]
    nodes["middle"] = nodes["first"] + np.bincount(node_of[starts[1:] - 1], minlength=len(nodes))
    nodes["stop"] = nodes["first"] + np.bincount(node_of, minlength=len(nodes))
    nodes["stop"][ROOT], nodes["phone"][PAUSE] = len(lengths), silence
    n_children = np.bincount(np.where(is_inside, node_of[openers - 1], ROOT), minlength=len(nodes))
    nodes["stop_child"] = PAUSE + 1 + n_children.cumsum()
    nodes["first_child"] = nodes["stop_child"] - n_children
    return nodes


def _graft(old: np.ndarray, new: np.ndarray, n_pronunciations: int) -> np.ndarray:
    """Append a copy of the old root's children, and then the new tree, whose first nodes are its root's children."""
    first_phones = old[old["first_child"][ROOT] : old["stop_child"][ROOT]]
    new = new.copy()
    for field in ("first_child", "stop_child"):
        new[field] += len(old) + len(first_phones) - (PAUSE + 1)
    for field in ("first", "middle", "stop"):
        new[field] += n_pronunciations
    nodes = np.concatenate([old, first_phones, new[PAUSE + 1 :]])
    nodes["first_child"][ROOT], nodes["stop_child"][ROOT] = len(old), new["stop_child"][ROOT]
    nodes["stop"][ROOT] = new["stop"][ROOT]
    return nodes


def _entry_lists(automaton: WordAutomaton, word_ids: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Give each arc one entry for each pronunciation of its word, in order of history and pronunciation."""
    by_word = np.argsort(word_ids, kind="stable").astype(np.int32)
    variants = np.bincount(word_ids, minlength=len(automaton.words)).astype(np.int32)
    copies = variants[automaton.labels]
    if copies.sum(dtype=np.int64) > np.iinfo(np.int32).max // 2:
        raise ModelError("the language model is too large: the limit is a billion n-grams and pronunciations")
    arcs = np.repeat(np.arange(len(copies), dtype=np.int32), copies)
    last_variants = np.cumsum(variants, dtype=np.int32)[automaton.labels] - np.cumsum(copies, dtype=np.int32)
    pronunciations = by_word[last_variants[arcs] + np.arange(len(arcs), dtype=np.int32)]
    order = np.argsort(automaton.sources[arcs].astype(np.int64) << 32 | pronunciations, kind="stable")
    arcs = arcs[order]

    histories = np.zeros(len(automaton.finals), HISTORY)
    sizes = np.bincount(automaton.sources[arcs], minlength=len(histories))
    histories["stop"] = np.cumsum(sizes)
    histories["first"] = histories["stop"] - sizes
    histories["shorter"], histories["backoff"], histories["final"] = (
        automaton.shorter,
        automaton.backoffs,
        automaton.finals,
    )
    return histories, {
        "pronunciations": _with_spare(pronunciations[order], np.int32),
        "log_probs": _with_spare(automaton.log_probs[arcs], np.float32),
        "targets": _with_spare(automaton.targets[arcs], np.int32),
    }


def _with_spare(values: np.ndarray, dtype: type) -> np.ndarray:
    return np.concatenate([values, np.zeros(WIDEST, dtype)], dtype=dtype)


def _deepest_backoff(shorter: np.ndarray) -> int:
    depth, reached = 0, shorter
    while len(reached := reached[reached != NO_HISTORY]):
        depth, reached = depth + 1, shorter[reached]
    return depth
