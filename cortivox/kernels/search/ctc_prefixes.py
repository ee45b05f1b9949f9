"""Free speech from a CTC network: a prefix search (Hannun and others, 2014) that tries only the likely tokens of a row.

A hypothesis follows the tree of spellings as far as it can, and may leave it for a word that the language model lacks.
So the network's own reading is always open to it, and where the network has no doubt nothing else is.
"""

import math
from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.search.arcs import first_entry
from cortivox.kernels.search.ctc import BLANK
from cortivox.kernels.search.layout import NO_HISTORY, NO_WORD, ROOT, Graph, Struct

OFF_TREE = -1  # in place of a node
SPELLED = -2  # in place of a pronunciation
NO_TOKEN = -1  # in place of a place in the trail
_EMPTY_HISTORY = 0
_HASH_FACTOR = 0x5851F42D4C957F2D

UNIT = np.dtype([("letters", np.int64), ("opens", np.bool_), ("closes", np.bool_), ("may_close", np.bool_)], align=True)
PREFIX = np.dtype(
    [(name, np.float64) for name in ("score", "estimate", "acoustic", "language")]
    + [(name, np.int64) for name in ("text", "history", "node", "letters", "phone", "row", "word", "previous")]
)
# score     includes the `estimate` of the unfinished word's log probability, weighted
# acoustic  by how much the best alignment trails the best tokens
# text      a hash of what is written; `letters` counts those of the unfinished word
# phone     of the latest row. If it is a new token, `row` is that row, and `word` with its log probability `language`
#           is what it finished; `previous` is the token before


class Lexis(NamedTuple):
    """What may be written, and what it costs."""

    graph: Graph
    favours: np.ndarray  # (n_pronunciations,) float32 added to their log probabilities
    ahead: np.ndarray  # (n_nodes,) float32 log probability of the commonest word through each node
    units: np.ndarray  # (n_phones,) UNIT
    language_weight: float
    word_penalty: float
    unknown_word: float  # log probability of a word outside the tree...
    unknown_letter: float  # ...and of each of its letters


class Prefixes(NamedTuple):
    """The hypotheses of one utterance."""

    old: np.ndarray  # (width,) PREFIX before a row
    new: np.ndarray  # and after it
    drafts: np.ndarray  # (2,) PREFIX workspace
    trail: np.ndarray  # PREFIX, one for each token that a hypothesis wrote
    counts: np.ndarray  # (3,) int64 in use of `old`, `new` and `trail`
    likely: np.ndarray  # (most tokens of a row,) int64 workspace
    beam: float
    token_beam: float
    keeps_rivals: bool  # otherwise, of two texts with the same future only the better goes on


@routine
def _offer(prefixes: Prefixes, offered: Struct) -> None:
    """Add a hypothesis to the new ones, unless they are all better. The alignments of one text are summed."""
    new, count, worst, lowest = prefixes.new, prefixes.counts[1], 0, np.inf
    for place in range(count):
        rival = new[place]
        is_alike = rival.node == offered.node and rival.history == offered.history and rival.phone == offered.phone
        if is_alike and (rival.text == offered.text or not prefixes.keeps_rivals):
            score = max(rival.score, offered.score)
            if rival.text == offered.text:
                score += math.log1p(math.exp(-abs(rival.score - offered.score)))
            if offered.score > rival.score:
                new[place] = offered
            new[place].score = score
            return
        if rival.score < lowest:
            worst, lowest = place, rival.score
    if count < len(new):
        new[count] = offered
        prefixes.counts[1] += 1
    elif offered.score > lowest:
        new[worst] = offered


@step
def _estimate(lexis: Lexis, prefix: Struct, log_prob: float) -> None:
    prefix.score += lexis.language_weight * (log_prob - prefix.estimate)
    prefix.estimate = log_prob


@routine
def _finish_word(lexis: Lexis, prefix: Struct) -> None:
    """Pay for the likeliest word that ends at the node, or else for an unknown one, and return to the root."""
    graph, best, word, after = lexis.graph, -np.inf, SPELLED, _EMPTY_HISTORY
    if not prefix.letters:
        best, word, after = 0.0, NO_WORD, prefix.history
    elif prefix.node != OFF_TREE:
        for pronunciation in range(graph.nodes[prefix.node].first, graph.nodes[prefix.node].middle):
            log_prob, target = _word_log_prob(graph, prefix.history, pronunciation)
            log_prob += lexis.favours[pronunciation]
            if log_prob > best:
                best, word, after = log_prob, pronunciation, target
    if word == SPELLED:
        best = lexis.unknown_word + lexis.unknown_letter * prefix.letters
    _estimate(lexis, prefix, best)
    if prefix.letters:
        prefix.score += lexis.word_penalty
        prefix.text = prefix.text * _HASH_FACTOR - 1
    prefix.word, prefix.language, prefix.history = word, best, after
    prefix.node, prefix.letters, prefix.estimate = ROOT, 0, 0.0


@step
def _word_log_prob(graph: Graph, history: int, pronunciation: int) -> tuple[float, int]:
    """Return a word's log probability, backing off as far as it takes, and the history after it."""
    backoff = 0.0
    while history != NO_HISTORY:
        entry = first_entry(graph, history, pronunciation)
        if entry < graph.histories[history].stop and graph.pronunciations[entry] == pronunciation:
            return backoff + graph.log_probs[entry], graph.targets[entry]
        backoff, history = backoff + graph.histories[history].backoff, graph.histories[history].shorter
    return -np.inf, _EMPTY_HISTORY


@routine
def _enter(lexis: Lexis, prefixes: Prefixes, node: int) -> None:
    """Offer the first draft at a node: inside its word, with the word finished, or both."""
    prefixes.drafts[1] = prefixes.drafts[0]
    prefix = prefixes.drafts[1]
    unit, unknown = lexis.units[prefix.phone], lexis.unknown_word + lexis.unknown_letter * prefix.letters
    prefix.node = node
    _estimate(lexis, prefix, unknown if node == OFF_TREE else max(unknown, lexis.ahead[node]))
    if not unit.closes and not (unit.may_close and node == OFF_TREE):
        _offer(prefixes, prefix)
    if unit.may_close:
        _finish_word(lexis, prefix)
        _offer(prefixes, prefix)


@step
def _write(lexis: Lexis, prefixes: Prefixes, prefix: Struct) -> None:
    """Offer the first draft, whose phone is a new token, at each node to which that leads."""
    nodes, unit, is_known = lexis.graph.nodes, lexis.units[prefix.phone], False
    if unit.opens:
        _finish_word(lexis, prefix)
    if unit.letters:
        prefix.letters, prefix.text = prefix.letters + unit.letters, prefix.text * _HASH_FACTOR + prefix.phone
    if prefix.node != OFF_TREE:
        for child in range(nodes[prefix.node].first_child, nodes[prefix.node].stop_child):
            if nodes[child].phone == prefix.phone:  # added words have a branch of their own at the root
                _enter(lexis, prefixes, np.int64(child))
                is_known = True
    if not is_known:
        _enter(lexis, prefixes, np.int64(OFF_TREE))


@step
def _best_score(hypotheses: np.ndarray, count: int) -> float:
    best = -np.inf
    for place in range(count):
        best = max(best, hypotheses[place].score)
    return best


@routine
def _keep_best(prefixes: Prefixes, beam: float) -> None:
    """Make the new hypotheses within the beam the old ones, and put their new tokens on the trail."""
    counts, best = prefixes.counts, _best_score(prefixes.new, prefixes.counts[1])
    counts[0] = 0
    for place in range(counts[1]):
        prefix = prefixes.new[place]
        if prefix.score >= best - beam:
            if prefix.row != NO_TOKEN:
                prefixes.trail[counts[2]] = prefix
                prefix.previous, prefix.row, prefix.word = counts[2], NO_TOKEN, NO_WORD
                counts[2] += 1
            prefixes.old[counts[0]] = prefix
            counts[0] += 1
    counts[1] = 0


@step
def _likely_phones(scores: np.ndarray, beam: float, likely: np.ndarray) -> int:
    """List the phones within the beam, or the best of them if they are too many, and return their number."""
    count = 0
    for phone in range(len(scores)):
        if scores[phone] >= -beam and (count < len(likely) or scores[phone] > scores[likely[count - 1]]):
            count = min(count + 1, len(likely))
            place = count - 1
            while place and scores[likely[place - 1]] < scores[phone]:
                likely[place], place = likely[place - 1], place - 1
            likely[place] = phone
    return count


@kernel
def advance(lexis: Lexis, prefixes: Prefixes, rows: np.ndarray, first_row: int, doubts: np.ndarray) -> None:
    """Search rows of phone scores whose best is 0. The trail needs room for `width` tokens a row.

    `doubts` takes the log of each row's total.
    """
    draft = prefixes.drafts[0]
    for row in range(len(rows)):
        mass, best = 0.0, _best_score(prefixes.old, prefixes.counts[0])
        for rank in range(_likely_phones(rows[row], prefixes.token_beam, prefixes.likely)):
            phone = prefixes.likely[rank]
            mass += math.exp(rows[row, phone])
            for place in range(prefixes.counts[0]):
                if prefixes.old[place].score + rows[row, phone] < best - prefixes.beam:
                    continue
                prefixes.drafts[0] = prefixes.old[place]
                is_new = phone != BLANK and phone != draft.phone
                draft.score, draft.acoustic = draft.score + rows[row, phone], draft.acoustic + rows[row, phone]
                draft.phone = phone
                if is_new:
                    draft.row = first_row + row
                    _write(lexis, prefixes, draft)
                else:
                    _offer(prefixes, draft)
        doubts[row] = math.log(mass)
        _keep_best(prefixes, prefixes.beam)


@kernel
def finish(lexis: Lexis, prefixes: Prefixes, n_rows: int) -> None:
    """End each hypothesis with a blank token that finishes its last word."""
    draft = prefixes.drafts[0]
    for place in range(prefixes.counts[0]):
        prefixes.drafts[0] = prefixes.old[place]
        _finish_word(lexis, draft)
        draft.score += lexis.language_weight * lexis.graph.histories[draft.history].final
        draft.phone, draft.row = BLANK, n_rows
        _offer(prefixes, draft)
    _keep_best(prefixes, np.inf)
