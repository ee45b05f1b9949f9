"""The arrays that the beam search reads and writes.

Time is counted in boundaries: boundary `b` is the moment after `b` rows of scores.

One HMM is one vector of `HMM_LANES` path scores. Lane 0 holds the path that waits to enter:

    lane     0        1         2         3
           entry -> state 0 -> state 1 -> state 2 -> leave       each state may also stay, or skip one
"""

from typing import Any, NamedTuple

import numpy as np

INSIDE, BEGIN, END, SINGLE = range(4)  # a phone's position in its word
HMM_LANES = 8
STAY, MOVE, SKIP, LEAVE = range(4)  # the first three are indexed by the lane that they reach

ROOT, PAUSE = 0, 1  # tree nodes: any word or filler comes next; a filler comes next
NO_HISTORY = -1
NO_RECORD = -1
NO_WORD, FILLER = -1, -2  # in place of a pronunciation
ANY_PHONE = 0  # the look-ahead column for an unknown next phone; right-context class c has column c + 1

IMPOSSIBLE = np.float32(-np.inf)

Struct = Any  # for annotations: one element of a structured array, whose fields compiled code reads as attributes
Index = Any  # an integer whose width and sign are chosen for speed


def struct(integers: str, floats: str = "") -> np.dtype:
    """Return the type of a record with these int32 and float32 fields."""
    fields = [(name, np.int32) for name in integers.split()] + [(name, np.float32) for name in floats.split()]
    return np.dtype(fields, align=True)


# Pronunciations are numbered in tree order: those from `first` to `stop` pass through a node, those before `middle`
# end at it. A node's children are adjacent.
NODE = struct("phone position first_child stop_child first middle stop")
HISTORY = struct("first stop shorter", "backoff final")


class Graph(NamedTuple):
    """What may be said: a tree of pronunciations, and for each history its entries sorted by pronunciation."""

    nodes: np.ndarray  # NODE
    histories: np.ndarray  # HISTORY; first and stop delimit its entries
    pronunciations: np.ndarray  # (n_entries + spare,) int32; the spare ones let a vector read past the end
    log_probs: np.ndarray  # likewise, float32
    targets: np.ndarray  # likewise, int32 histories


PHONE = struct("left_class column repeat", "cost")  # cost: of starting it in the phone loop or as a filler


class Acoustics(NamedTuple):
    """The phone HMMs at the search's step length. The last phone is garbage, which fits any sound equally well."""

    phones: np.ndarray  # PHONE
    fillers: np.ndarray  # (n_fillers,) int32, silence first
    triphones: np.ndarray  # (4, n_phones, n_left, n_right) int32
    senones: np.ndarray  # (n_hmms, at least 3) int32
    matrices: np.ndarray  # (n_hmms,) int32
    moves: np.ndarray  # (n_matrices, 4, HMM_LANES) float32 log probabilities
    senone_ranges: np.ndarray  # (n_phones, n_states, 2) int32


class Weights(NamedTuple):
    """Costs and beams as the kernels take them; `SearchSettings` explains each."""

    language_weight: np.float32
    word_penalty: np.float32
    language_lookahead: np.float32
    garbage_cost: np.float32
    beam: np.float32
    word_beam: np.float32
    min_active: int
    max_active: int
    lookahead_steps: int


class Scores(NamedTuple):
    """A ring of the rows that the search and its look-ahead still need."""

    rows: np.ndarray  # (n_ring, n_columns) float32
    best: np.ndarray  # (n_ring,) the best senone of each row
    states: np.ndarray  # (n_ring, n_phones, HMM_LANES) the best senone of each phone state, less the row's best


# `place` is the state's in a row of `Scores.states`. A path may come in with `enter`, and go on in four ways.
STATE_MOVES = struct("place", "enter stay move skip leave")


class Lookahead(NamedTuple):
    """For each boundary of one block, the best score that the coming sound allows to a path through any phones..."""

    states: np.ndarray  # (n_block, n_phones, HMM_LANES) ...that is in this state
    entries: np.ndarray  # (n_block, n_phones, n_columns) ...that starts this phone, with this column's phone after it
    starts: np.ndarray  # (n_block, n_columns) ...that starts this column's phone
    moves: np.ndarray  # STATE_MOVES, of all the phones' states in a row
    backward: np.ndarray  # (n_columns // LANES, n_phones * n_states + 2, LANES) the backward pass's working memory


# An arc ends the pronunciation `target`, or leads to the child node `target`. `weight` is charged on taking it,
# `language_lookahead` is the best language score still to come, and `priority` is what pruning makes of the two.
ARC = struct("target history column", "weight language_lookahead priority")
ARC_LIST = struct("history node first middle stop")  # word ends come before `middle`, children after
POOL_PART = struct("first used full")  # past `full` there is still room for all that one look-up can add


class Arcs(NamedTuple):
    """The arcs of each (history, node) that was visited lately. Forgetting them changes no result.

    The pool has two parts. The first holds the lists that sum up many entries, which are slow to build and fill it
    slowly. The others come and go in the second, which is small enough to stay in the processor's cache.
    """

    pool: np.ndarray  # ARC
    lists: np.ndarray  # ARC_LIST, a direct-mapped cache whose length is a power of two
    parts: np.ndarray  # (2,) POOL_PART


# An active HMM sounds `phone`, and is committed to `node` as the phone after it. If `phone` is the last of a word,
# `word` is that pronunciation and `node` starts the next word.
HMM = struct("history node model word phone matrix column bucket chain", "language_lookahead priority")


class Active(NamedTuple):
    """The HMMs inside the beam."""

    hmms: np.ndarray  # HMM, by slot
    scores: np.ndarray  # (n_slots, HMM_LANES) float32
    backpointers: np.ndarray  # (n_slots, HMM_LANES) int32: the record of each path's last finished word
    slots: np.ndarray  # (n_slots,) uint32 permutation, the occupied slots first
    buckets: np.ndarray  # int32 heads of hash chains; the length is a power of two
    histogram: np.ndarray  # int32


# A path between two phones, after `left`. With a `word`, that word's last `phone` is still to be sounded.
# `source` is the place among the active HMMs of the one that it left. `triphones` is where its row of those begins.
TOKEN = struct("source backpointer history node left phone word triphones", "score")
# A token and an arc that it may follow, into the HMM `model`.
OFFER = struct("token arc model")
# A word link record, as in token passing: a word or filler that a path finished.
RECORD = struct("word previous boundary history node phone", "score")
# The cutoffs are those of the present boundary, for any path and for one that ends a word.
PROGRESS = struct(
    "boundary n_active n_tokens n_expanded is_expanding n_records n_entrances bucket_mask", "cutoff word_cutoff"
)
ACTIVE_HMMS, DROPPED_HMMS = range(2)


class Paths(NamedTuple):
    """The paths outside HMMs, and how far the search has come."""

    tokens: np.ndarray  # TOKEN, a queue with room for one from each slot
    offers: np.ndarray  # OFFER, with room for one to each slot
    records: np.ndarray  # RECORD, in order of time
    progress: np.ndarray  # (1,) PROGRESS
    counts: np.ndarray  # (2,) int64 ACTIVE_HMMS and DROPPED_HMMS, summed over the utterance


# A cell is an active HMM at one boundary. Paths reach it from its `earlier` cell, and through a chain of entrances
# from the cells that they left. `exit` is the score of the best path that leaves it, if one does.
CELL = struct("earlier entrance matrix word phone history node", "exit")
ENTRANCE = struct("source next", "score")
NO_CELL = NO_ENTRANCE = -1


class Trellis(NamedTuple):
    """Every path that the search has kept, for sums over all of them. Without `cells`, none is recorded."""

    cells: np.ndarray  # CELL, in order of time; the first stands for the start
    lanes: np.ndarray  # (n_cells, HMM_LANES) float32: each cell's emissions, until the filter puts its sums there
    entrances: np.ndarray  # ENTRANCE
    pending: np.ndarray  # (n_slots, 2) int32: the `earlier` and `entrance` of each slot's next cell
    stops: np.ndarray  # (n_boundaries + 1,) int32: boundary b has the cells from stops[b] to stops[b + 1]


class SearchState(NamedTuple):
    """All that a step of the search reads and writes."""

    graph: Graph
    acoustics: Acoustics
    weights: Weights
    scores: Scores
    lookahead: Lookahead
    arcs: Arcs
    active: Active
    paths: Paths
    trellis: Trellis


# The lattice joins records again under every history. A junction is a boundary and the phone that starts there.
# Each record has an edge, whose `slack` is the lattice beam less Kaldi's extra cost; it is pruned below zero.
EDGE = struct("history state", "slack acoustic language early_backoff posterior")
STATE = struct("history sibling", "best forward backward best_to_end")  # sibling: the next state at the same junction
SPAN = struct("pronunciation word phone start end history", "posterior acoustic language")  # a record on a path
LINK = struct("source target record", "score")
OCCURRENCE = struct("word start end", "posterior")  # a pronunciation between two boundaries


class Lattice(NamedTuple):
    """The word sequences near the best one."""

    edges: np.ndarray  # EDGE
    states: np.ndarray  # STATE; 0 is the start and 1 the end
    links: np.ndarray  # LINK, in order of time; those into the end have no record
    junction_slacks: np.ndarray  # (n_boundaries, n_phones + 2) float32 largest slack of a record that starts there
    junction_margins: np.ndarray  # likewise, of its slack less the score that it starts from
    junction_states: np.ndarray  # likewise, int32 first state
    histogram: np.ndarray  # int32 zeros
    counts: np.ndarray  # (2,) int64 states and links in use
