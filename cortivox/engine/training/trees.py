"""Tying the states of triphones with decision trees (Young, Odell and Woodland, 1994).

The questions are the clusters that the phones' own sounds fall into, so any phone set works.
"""

import heapq
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from cortivox.engine.training.graphs import LEFT, PHONE, POSITION, RIGHT, SILENCE
from cortivox.kernels.training import N_STATES
from cortivox.models.acoustic.phones import PhoneSet

STATE = 4  # the column that follows those of a phone in context
MAX_CONTEXT_CLASSES = 64

_FEWEST_LEAF_FRAMES = 60
_VARIANCE_FLOOR = 0.1  # as a share of the variance of all frames
_POSITION_QUESTIONS = np.array(
    [[0, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], bool
)


class Moments(NamedTuple):
    """What each state of each triphone that occurs has seen."""

    keys: np.ndarray  # (n_rows, 5) position, phone, left, right and state
    values: np.ndarray  # (n_rows, 1 + 2 * n_features) the number of frames, their sum and the sum of their squares

    @classmethod
    def pooled(cls, keys: np.ndarray, values: np.ndarray) -> "Moments":
        """Add up the rows with equal keys."""
        codes = np.ravel_multi_index(tuple(keys.T), keys.max(axis=0, initial=0) + 1)
        _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
        return cls(keys[firsts], grouped_sums(values, groups, len(firsts)))


def grouped_sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the sum of the rows of `values` in each group."""
    columns = np.arange(len(groups) + 1)
    return sparse.csc_array((np.ones(len(groups)), groups, columns), shape=(n_groups, len(groups))) @ values


def split_moments(values: np.ndarray) -> list[np.ndarray]:
    """Return the frames (..., 1), the sums and the squares (..., n_features) in rows of moments."""
    return np.split(values, [1, 1 + values.shape[-1] // 2], axis=-1)


def monophones(names: tuple[str, ...]) -> PhoneSet:
    """Return phones that ignore their context."""
    numbers, anywhere = np.arange(len(names), dtype=np.int32), np.zeros(len(names), np.int32)
    chain = 0.7 * np.eye(N_STATES, N_STATES + 1) + 0.3 * np.eye(N_STATES, N_STATES + 1, 1)
    return PhoneSet(
        names,
        (SILENCE,),
        anywhere,
        anywhere,
        triphones=np.tile(numbers[:, None, None], (4, 1, 1, 1)),
        senones=np.arange(len(names) * N_STATES, dtype=np.int32).reshape(-1, N_STATES),
        matrices=numbers,
        transitions=np.tile(chain.astype(np.float32), (len(names), 1, 1)),
    )


def parent_senones(phones: PhoneSet) -> np.ndarray:
    """Return for each senone the one of the same phone and state without context."""
    parents = np.empty(phones.n_senones, np.int32)
    parents[phones.senones] = phones.senones[phones.matrices]
    return parents


def tie_states(phones: PhoneSet, moments: Moments, n_leaves: int) -> PhoneSet:
    """Return the phones with new triphones, whose states are tied into about `n_leaves` senones."""
    n_phones = len(phones.names)
    classes = _context_classes(moments, n_phones)
    keys = moments.keys.copy()
    keys[:, [LEFT, RIGHT]] = classes[keys[:, [LEFT, RIGHT]]]
    sounds = _phone_questions(moments, classes)
    grower = _Grower(Moments(keys, moments.values), {POSITION: _POSITION_QUESTIONS, LEFT: sounds, RIGHT: sounds})
    roots = grower.grow(n_phones, n_leaves)
    if not any(root.children for root in roots):
        return replace(monophones(phones.names), transitions=phones.transitions)

    grid = np.indices((4, 1, sounds.shape[1], sounds.shape[1])).reshape(4, -1).T
    plain, hmms, triphones, owners, numbers = [], [], [], list(range(n_phones)), count()
    for phone in range(n_phones):
        tied = np.empty((len(grid), N_STATES), np.int64)
        for state in range(N_STATES):
            plain.append(next(numbers))
            tied[:, state] = plain[-1]
            if (root := roots[phone * N_STATES + state]).children:
                root.number_leaves(grid, np.arange(len(grid)), tied[:, state], numbers)
        _, firsts, which = np.unique(tied @ (1 << 20) ** np.arange(N_STATES), return_index=True, return_inverse=True)
        if len(firsts) == 1:
            triphones.append(which + phone)
        else:
            triphones.append(which + len(owners))
            hmms += tied[firsts].ravel().tolist()
            owners += [phone] * len(firsts)
    table = np.reshape(triphones, (n_phones, 4, sounds.shape[1], -1)).swapaxes(0, 1).astype(np.int32, order="C")
    senones, matrices = np.array(plain + hmms, np.int32).reshape(-1, N_STATES), np.array(owners, np.int32)
    return PhoneSet(phones.names, phones.fillers, classes, classes, table, senones, matrices, phones.transitions)


@dataclass
class _Node:
    rows: np.ndarray  # of the moments
    column: int = POSITION  # what its best question is about,
    answers: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # and the answer for each value
    children: tuple["_Node", ...] = ()

    def number_leaves(self, contexts: np.ndarray, chosen: np.ndarray, senones: np.ndarray, numbers: count) -> None:
        """Give each leaf the next number, and write it to `senones` for those `chosen` contexts that end there."""
        pending = [(self, chosen)]
        while pending:
            node, chosen = pending.pop()
            if node.children:
                yes = node.answers[contexts[chosen, node.column]]
                pending += zip(node.children, (chosen[yes], chosen[~yes]), strict=True)
            else:
                senones[chosen] = next(numbers)


class _Grower:
    """Grows all trees together, always making the split that gains the most likelihood."""

    def __init__(self, moments: Moments, questions: dict[int, np.ndarray]) -> None:
        self._keys, self._values, self._questions = moments.keys, moments.values, questions
        self._floor = _VARIANCE_FLOOR * _variances(moments.values.sum(axis=0)) + 1e-6
        self._offers: list[tuple[float, int, _Node]] = []
        self._serials = count()

    def grow(self, n_phones: int, n_leaves: int) -> list[_Node]:
        trees = self._keys[:, PHONE] * N_STATES + self._keys[:, STATE]
        roots = [_Node(np.flatnonzero(trees == tree)) for tree in range(n_phones * N_STATES)]
        for root in roots:
            self._offer(root)
        for _ in range(n_leaves - len(np.unique(trees))):
            if not self._offers:
                break
            node = heapq.heappop(self._offers)[2]
            yes = node.answers[self._keys[node.rows, node.column]]
            node.children = _Node(node.rows[yes]), _Node(node.rows[~yes])
            for child in node.children:
                self._offer(child)
        return roots

    def _offer(self, node: _Node) -> None:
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
        return -0.5 * values[..., 0] * np.log(np.maximum(_variances(values), self._floor)).sum(axis=-1)


def _variances(values: np.ndarray) -> np.ndarray:
    frames, sums, squares = split_moments(values)
    frames = np.maximum(frames, 1)
    return squares / frames - np.square(sums / frames)


def _state_means(moments: Moments, classes: np.ndarray) -> np.ndarray:
    """Return the means (n_classes, N_STATES, n_features), in standard deviations from the mean of all frames."""
    groups = classes[moments.keys[:, PHONE]] * N_STATES + moments.keys[:, STATE]
    frames, sums, _ = split_moments(grouped_sums(moments.values, groups, (classes.max() + 1) * N_STATES))
    offsets = (sums - frames * sums.sum(axis=0) / frames.sum()) / (frames + 1)
    spreads = np.sqrt(np.maximum(_variances(moments.values.sum(axis=0)), 1e-6))
    return (offsets / spreads).reshape(-1, N_STATES, len(spreads))


def _context_classes(moments: Moments, n_phones: int) -> np.ndarray:
    """Return each phone's class as a neighbour: its own, unless there are so many that similar ones must share."""
    classes = np.arange(n_phones, dtype=np.int32)
    if n_phones > MAX_CONTEXT_CLASSES:
        merges = hierarchy.ward(pdist(_state_means(moments, classes).reshape(n_phones, -1)[SILENCE + 1 :]))
        classes[SILENCE + 1 :] = hierarchy.fcluster(merges, MAX_CONTEXT_CLASSES - 1, "maxclust")
    return classes


def _phone_questions(moments: Moments, classes: np.ndarray) -> np.ndarray:
    """Return (n_questions, n_classes) bool: the clusters of the phones' beginnings, middles, ends and wholes."""
    means = _state_means(moments, classes)
    questions = []
    for points in (*means.swapaxes(0, 1), means.reshape(len(means), -1)):
        clusters = list(np.eye(len(means), dtype=bool))
        for first, second in hierarchy.ward(pdist(points))[:, :2].astype(int):
            clusters.append(clusters[first] | clusters[second])
        questions += clusters
    return np.unique(questions, axis=0)
