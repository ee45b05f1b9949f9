"""From the search's word records to a lattice with exact language scores, and each record's posterior."""

import math

import numpy as np

from cortivox.kernels.jit import kernel, routine, step
from cortivox.kernels.search.arcs import first_entry
from cortivox.kernels.search.layout import (
    FILLER,
    IMPOSSIBLE,
    NO_HISTORY,
    NO_RECORD,
    PAUSE,
    Graph,
    Index,
    Lattice,
    Struct,
    Weights,
)

START_STATE, END_STATE = 0, 1
NO_STATE = -1
_ROUNDING = 0.1


@step
def _junction(nodes: Struct, record: Struct) -> tuple[int, int]:
    return record.boundary, record.node if record.node <= PAUSE else nodes[record.node].phone + PAUSE + 1


@routine
def entries_of(graph: Graph, history: int, pronunciation: int) -> tuple[int, int, np.float32]:
    """Return the range of entries that say a pronunciation after a history, and the back-off paid to reach them."""
    weight = np.float32(0)
    while history != NO_HISTORY:
        first = stop = first_entry(graph, history, pronunciation)
        while stop < graph.histories[history].stop and graph.pronunciations[stop] == pronunciation:
            stop += 1
        if stop > first:
            return first, stop, weight
        weight += graph.histories[history].backoff
        history = graph.histories[history].shorter
    return 0, 0, weight


@step
def _find_slacks(graph: Graph, records: np.ndarray, endings: np.ndarray, lattice: Lattice, beam: float) -> None:
    """Going back in time, charge each record what it trails the path that its successors really followed."""
    first_ending, best = len(records) - len(endings), IMPOSSIBLE
    for index in range(len(endings)):
        best = max(best, records[first_ending + index].score + endings[index])
    for index in range(len(records) - 1, 0, -1):
        record, edge = records[index], lattice.edges[index]
        junction = _junction(graph.nodes, record)
        if index >= first_ending:
            edge.slack = beam + (record.score + endings[index - first_ending] - best)
        else:
            edge.slack = min(lattice.junction_slacks[junction], lattice.junction_margins[junction] + record.score)
        edge.posterior = 0
        if edge.slack >= 0:
            previous = records[record.previous]
            before = _junction(graph.nodes, previous)
            lattice.junction_slacks[before] = max(lattice.junction_slacks[before], edge.slack)
            margin = edge.slack - previous.score + _ROUNDING  # so that its own predecessor is never pruned
            lattice.junction_margins[before] = max(lattice.junction_margins[before], margin)


@step
def _limit_density(edges: np.ndarray, histogram: np.ndarray, beam: float, most: int) -> None:
    """Narrow the beam until about `most` records are inside it. Unclear speech has very many near the best path."""
    last = len(histogram) - 1
    for edge in edges[1:]:
        if edge.slack >= 0:
            depth = max(beam - edge.slack, 0) / beam * last
            histogram[int(depth) if depth < last else last] += 1
    count, bins = histogram[0], 1
    while bins <= last and count + histogram[bins] <= most:
        count, bins = count + histogram[bins], bins + 1
    if bins < last:
        for edge in edges[1:]:
            edge.slack -= beam * (1 - bins / last)


@step
def _split_score(graph: Graph, weights: Weights, records: np.ndarray, edges: np.ndarray, index: int) -> None:
    """Part a record's gain into its language and acoustic shares."""
    record, edge, before = records[index], edges[index], edges[records[index].previous]
    edge.history, edge.state, edge.language = before.history, before.state, 0
    gain = record.score - records[record.previous].score
    if record.word != FILLER:
        first, stop, weight = entries_of(graph, before.history, record.word)
        taken = first
        for entry in range(first + 1, stop):
            if graph.targets[entry] == record.history != graph.targets[taken]:
                taken = entry
        edge.history, edge.language = graph.targets[taken], weight + graph.log_probs[taken]
        gain -= weights.word_penalty
    # The search has already paid to back off for the next word.
    edge.early_backoff, history = 0, edge.history
    while history != record.history and history != NO_HISTORY:
        edge.early_backoff += graph.histories[history].backoff
        history = graph.histories[history].shorter
    edge.acoustic = gain - weights.language_weight * (edge.language + edge.early_backoff - before.early_backoff)


@step
def _new_state(states: np.ndarray, index: int, history: int, sibling: int) -> None:
    state = states[index]
    state.history, state.sibling = history, sibling
    state.best = state.forward = state.backward = state.best_to_end = IMPOSSIBLE


@routine
def _link(lattice: Lattice, counts: np.ndarray, source: int, target: int, record: int, score: float) -> None:
    link = lattice.links[counts[1]]
    link.source, link.target, link.record, link.score = source, target, record, score
    lattice.states[target].best = max(lattice.states[target].best, lattice.states[source].best + link.score)
    counts[1] += 1


@step
def _state_at(lattice: Lattice, counts: np.ndarray, junction: tuple[int, int], history: int) -> Index:
    state = np.int64(lattice.junction_states[junction])
    while state != NO_STATE and lattice.states[state].history != history:
        state = lattice.states[state].sibling
    if state == NO_STATE:
        state = counts[0]
        counts[0] += 1
        _new_state(lattice.states, state, history, lattice.junction_states[junction])
        lattice.junction_states[junction] = state
    return state


@step
def _link_record(graph: Graph, weights: Weights, records: np.ndarray, lattice: Lattice, index: int) -> bool:
    """Link a record after each state where it starts, unless far worse than its own path. False means no room."""
    record, edge, counts = records[index], lattice.edges[index], lattice.counts
    junction, is_filler = _junction(graph.nodes, record), record.word == FILLER
    fixed = edge.acoustic + (0 if is_filler else weights.word_penalty)
    own = lattice.states[lattice.edges[record.previous].state].best + weights.language_weight * edge.language
    source = lattice.junction_states[_junction(graph.nodes, records[record.previous])]
    while source != NO_STATE:
        history = lattice.states[source].history
        first, stop, weight = (0, 1, np.float32(0)) if is_filler else entries_of(graph, history, record.word)
        for entry in range(first, stop):
            language = np.float32(0) if is_filler else weights.language_weight * (weight + graph.log_probs[entry])
            if lattice.states[source].best + language >= own - edge.slack - _ROUNDING:
                if counts[0] + counts[1] + 3 > len(lattice.links):  # each state may yet need a link to the end
                    return False
                target = _state_at(lattice, counts, junction, history if is_filler else graph.targets[entry])
                _link(lattice, counts, source, target, index, fixed + language)
                if lattice.states[target].history == edge.history:
                    edge.state = target
        source = lattice.states[source].sibling
    return True


@step
def _link_endings(graph: Graph, weights: Weights, lattice: Lattice, counts: np.ndarray, boundary: int) -> None:
    for first_state in lattice.junction_states[boundary]:
        source = first_state
        while source != NO_STATE:
            score = weights.language_weight * graph.histories[lattice.states[source].history].final
            if score > IMPOSSIBLE:
                _link(lattice, counts, source, END_STATE, NO_RECORD, score)
            source = lattice.states[source].sibling


@step
def _log_add(left: float, right: float) -> float:
    high, low = max(left, right), min(left, right)
    return high if low == IMPOSSIBLE else high + math.log1p(math.exp(low - high))


@step
def _find_posteriors(lattice: Lattice, n_links: int, scale: float) -> None:
    states = lattice.states
    states[START_STATE].forward = states[END_STATE].backward = states[END_STATE].best_to_end = 0
    for link in lattice.links[:n_links]:
        target = states[link.target]
        target.forward = _log_add(target.forward, states[link.source].forward + scale * link.score)
    for index in range(n_links - 1, -1, -1):
        link = lattice.links[index]
        source, onward = states[link.source], states[link.target].backward + scale * link.score
        source.backward = _log_add(source.backward, onward)
        source.best_to_end = max(source.best_to_end, link.score + states[link.target].best_to_end)
        if link.record != NO_RECORD and onward > IMPOSSIBLE:
            lattice.edges[link.record].posterior += math.exp(source.forward + onward - states[END_STATE].forward)


@kernel
def build_lattice(
    graph: Graph,
    weights: Weights,
    records: np.ndarray,
    endings: np.ndarray,
    lattice: Lattice,
    beam: float,
    most: int,
    scale: float,
) -> int:
    """Fill the lattice with the paths within `beam` of the best; return its number of links, or -1 if they do not fit.

    `endings` is the cost of stopping after each of the last records, which share one boundary. About `most`
    records are kept at most.
    """
    _find_slacks(graph, records, endings, lattice, beam)
    _limit_density(lattice.edges, lattice.histogram, beam, most)
    counts = lattice.counts
    counts[0], counts[1] = END_STATE + 1, 0
    _new_state(lattice.states, START_STATE, records[0].history, NO_STATE)
    _new_state(lattice.states, END_STATE, NO_HISTORY, NO_STATE)
    lattice.states[START_STATE].best = lattice.edges[0].early_backoff = lattice.edges[0].posterior = 0
    lattice.junction_states[_junction(graph.nodes, records[0])] = START_STATE
    lattice.edges[0].history, lattice.edges[0].state = records[0].history, START_STATE
    for index in range(1, len(records)):
        if lattice.edges[index].slack >= 0:
            _split_score(graph, weights, records, lattice.edges, index)
            if not _link_record(graph, weights, records, lattice, index):
                return -1
    _link_endings(graph, weights, lattice, counts, records[len(records) - 1].boundary)
    _find_posteriors(lattice, counts[1], scale)
    return counts[1]


@step
def _word_of(word_ids: np.ndarray, record: Struct) -> Index:
    return FILLER if record.word == FILLER else word_ids[record.word]


@step
def _word_posterior(
    word_ids: np.ndarray, records: np.ndarray, edges: np.ndarray, competitors: np.ndarray, span: Struct
) -> float:
    """Add up the records of the same word that cover the middle of a span."""
    middle, posterior = (span.start + span.end) // 2, 0.0
    for index in competitors:
        competitor = records[index]
        if (
            competitor.boundary > middle >= records[competitor.previous].boundary
            and _word_of(word_ids, competitor) == span.word
        ):
            posterior += edges[index].posterior
    return min(posterior, 1.0)


@kernel
def describe_path(
    word_ids: np.ndarray,
    phones: np.ndarray,
    records: np.ndarray,
    edges: np.ndarray,
    competitors: np.ndarray,
    path: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill a SPAN for each record of a path. `competitors` are the records whose posteriors are worth adding."""
    for place in range(len(path)):
        record, edge, span = records[path[place]], edges[path[place]], spans[place]
        span.pronunciation, span.word, span.phone = record.word, _word_of(word_ids, record), record.phone
        span.start, span.end, span.history = records[record.previous].boundary, record.boundary, record.history
        span.acoustic = edge.acoustic - (phones[record.phone].cost if record.word == FILLER else 0)
        span.language, span.posterior = edge.language, _word_posterior(word_ids, records, edges, competitors, span)
