"""Tying the states of triphones with decision trees (Young, Odell and Woodland, 1994).

The questions are the clusters that the phones' own sounds fall into, so any phone set works.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from cortivox.engine.adaptation.counts import grouped_sums
from cortivox.engine.training.flat_start import monophones
from cortivox.engine.training.graphs import LEFT, N_STATES, PHONE, POSITION, RIGHT, SILENCE
from cortivox.engine.training.tree_stats import STATE, TreeStats, split_stats, variances_of
from cortivox.models.acoustic.phones import BEGIN, END, PhoneSet

MAX_CONTEXT_CLASSES = 64

_FEWEST_LEAF_FRAMES = 60
_VARIANCE_FLOOR = 0.1  # as a share of the variance of all frames
_SENONE_DIGITS = (1 << 20) ** np.arange(N_STATES)  # make one number of an HMM's senones
_POSITIONS = np.arange(4)
_POSITION_QUESTIONS = np.array(
    [_POSITIONS & BEGIN, _POSITIONS & END, *(place == _POSITIONS for place in _POSITIONS)], bool
)


def parent_senones(phones: PhoneSet) -> np.ndarray:
    """Return for each senone the one of the same phone and state without context."""
    parents = np.empty(phones.n_senones, np.int32)
    parents[phones.senones] = phones.senones[phones.matrices]
    return parents


def tie_states(phones: PhoneSet, stats: TreeStats, n_leaves: int) -> PhoneSet:
    """Return the phones with new triphones, whose states are tied into about `n_leaves` senones."""
    n_phones = len(phones.names)
    classes = _context_classes(stats, n_phones)
    keys = stats.keys.copy()
    keys[:, [LEFT, RIGHT]] = classes[keys[:, [LEFT, RIGHT]]]
    sounds = _phone_questions(stats, classes)
    grower = _Grower(TreeStats(keys, stats.values), {POSITION: _POSITION_QUESTIONS, LEFT: sounds, RIGHT: sounds})
    roots = grower.grow(n_phones, n_leaves)
    if not any(root.children for root in roots):
        return replace(monophones(phones.names), transitions=phones.transitions)
    return _with_trees(phones, classes, roots)


def _with_trees(phones: PhoneSet, classes: np.ndarray, roots: list["_Node"]) -> PhoneSet:
    """Return the phones with an HMM for each distinct way in which a context can fall through their trees."""
    n_phones, n_classes = len(phones.names), classes.max() + 1
    shape = (len(_POSITIONS), 1, n_classes, n_classes)
    contexts = np.indices(shape).reshape(len(shape), -1).T
    triphones = np.empty((len(_POSITIONS), n_phones, n_classes, n_classes), np.int32)
    plain_hmms, tied_hmms, owners, numbers = [], [], list(range(n_phones)), count()
    for phone in range(n_phones):
        trees = roots[phone * N_STATES : (phone + 1) * N_STATES]
        plain, by_state = zip(*(root.numbered(contexts, numbers) for root in trees), strict=True)
        plain_hmms.append(plain)
        senones = np.column_stack(by_state)
        _, firsts, kinds = np.unique(senones @ _SENONE_DIGITS, return_index=True, return_inverse=True)
        if len(firsts) == 1:
            triphones[:, phone] = phone
        else:
            triphones[:, phone] = len(owners) + kinds.reshape(triphones[:, phone].shape)
            tied_hmms += senones[firsts].tolist()
            owners += [phone] * len(firsts)
    return replace(
        phones,
        left_contexts=classes,
        right_contexts=classes,
        triphones=triphones,
        senones=np.array(plain_hmms + tied_hmms, np.int32),
        matrices=np.array(owners, np.int32),
    )


@dataclass
class _Node:
    rows: np.ndarray  # of the stats
    column: int = POSITION  # what its best question is about,
    answers: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # and the answer for each value
    children: tuple["_Node", ...] = ()

    def numbered(self, contexts: np.ndarray, numbers: Iterator[int]) -> tuple[int, np.ndarray]:
        """Give this root the next number, and then its leaves. Return its senone, and that of each context."""
        plain = next(numbers)
        senones = np.full(len(contexts), plain)
        pending = [(self, np.arange(len(contexts)))] if self.children else []
        while pending:
            node, chosen = pending.pop()
            if node.children:
                yes = node.answers[contexts[chosen, node.column]]
                pending += zip(node.children, (chosen[yes], chosen[~yes]), strict=True)
            else:
                senones[chosen] = next(numbers)
        return plain, senones


class _Grower:
    """Grows all trees together, always making the split that gains the most likelihood."""

    def __init__(self, stats: TreeStats, questions: dict[int, np.ndarray]) -> None:
        self._keys, self._values, self._questions = stats.keys, stats.values, questions
        self._floor = _VARIANCE_FLOOR * variances_of(stats.values.sum(axis=0)) + 1e-6
        self._offers: list[tuple[float, int, _Node]] = []
        self._serials = count()

    def grow(self, n_phones: int, n_leaves: int) -> list[_Node]:
        trees = self._keys[:, PHONE] * N_STATES + self._keys[:, STATE]
        roots = [_Node(np.flatnonzero(trees == tree)) for tree in range(n_phones * N_STATES)]
        for root in roots:
            self._offer(root)
        for _ in range(n_leaves - len(np.unique(trees))):  # each split adds one leaf
            if not self._offers:
                break
            node = heapq.heappop(self._offers)[2]
            yes = node.answers[self._keys[node.rows, node.column]]
            node.children = _Node(node.rows[yes]), _Node(node.rows[~yes])
            for child in node.children:
                self._offer(child)
        return roots

    def _offer(self, node: _Node) -> None:
        """Find a leaf's best question, and queue the split if both halves have enough frames."""
        values = self._values[node.rows]
        whole, best = values.sum(axis=0), 0.0
        if whole[0] < 2 * _FEWEST_LEAF_FRAMES:
            return
        for column, questions in self._questions.items():
            yes = questions @ grouped_sums(values, self._keys[node.rows, column], questions.shape[1])
            gains = self._log_likelihood(yes) + self._log_likelihood(whole - yes) - self._log_likelihood(whole)
            gains[np.minimum(yes[:, 0], whole[0] - yes[:, 0]) < _FEWEST_LEAF_FRAMES] = 0
            if gains.max() > best:
                best, node.column, node.answers = gains.max(), column, questions[gains.argmax()]
        if best > 0:
            heapq.heappush(self._offers, (-best, next(self._serials), node))

    def _log_likelihood(self, values: np.ndarray) -> np.ndarray:
        """Return, but for a constant for each frame, the log-likelihood of frames under their own Gaussian."""
        return -0.5 * values[..., 0] * np.log(np.maximum(variances_of(values), self._floor)).sum(axis=-1)


def _state_means(stats: TreeStats, classes: np.ndarray) -> np.ndarray:
    """Return the means (n_classes, N_STATES, n_features), in standard deviations from the mean of all frames."""
    groups = classes[stats.keys[:, PHONE]] * N_STATES + stats.keys[:, STATE]
    frames, sums, _ = split_stats(grouped_sums(stats.values, groups, (classes.max() + 1) * N_STATES))
    offsets = (sums - frames * sums.sum(axis=0) / frames.sum()) / (frames + 1)
    spreads = np.sqrt(np.maximum(variances_of(stats.values.sum(axis=0)), 1e-6))
    return (offsets / spreads).reshape(-1, N_STATES, len(spreads))


def _context_classes(stats: TreeStats, n_phones: int) -> np.ndarray:
    """Return each phone's class as a neighbour: its own, unless there are so many that similar ones must share."""
    classes = np.arange(n_phones, dtype=np.int32)
    if n_phones > MAX_CONTEXT_CLASSES:
        merges = hierarchy.ward(pdist(_state_means(stats, classes).reshape(n_phones, -1)[SILENCE + 1 :]))
        classes[SILENCE + 1 :] = hierarchy.fcluster(merges, MAX_CONTEXT_CLASSES - 1, "maxclust")
    return classes


def _phone_questions(stats: TreeStats, classes: np.ndarray) -> np.ndarray:
    """Return (n_questions, n_classes) bool: the clusters of the phones' beginnings, middles, ends and wholes."""
    means = _state_means(stats, classes)
    questions = []
    for points in (*means.swapaxes(0, 1), means.reshape(len(means), -1)):
        clusters = list(np.eye(len(means), dtype=bool))
        for first, second in hierarchy.ward(pdist(points))[:, :2].astype(int):
            clusters.append(clusters[first] | clusters[second])
        questions += clusters
    return np.unique(questions, axis=0)
