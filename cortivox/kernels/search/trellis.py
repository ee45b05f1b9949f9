"""Recording the active set, and every way into it, for the sums of `kernels/cbhmm/active_set.py`."""

import numpy as np

from cortivox.kernels.jit import step
from cortivox.kernels.search.active import best_exit, emissions_of
from cortivox.kernels.search.layout import HMM_LANES, NO_CELL, NO_ENTRANCE, SearchState, Struct, Trellis
from cortivox.kernels.simd.vectors import load_lanes, store

_EARLIER, _ENTRANCE = range(2)


@step
def record_cells(search: SearchState) -> None:
    """Add a cell for each HMM that is active at the present boundary."""
    trellis, active, scores, progress = search.trellis, search.active, search.scores, search.paths.progress[0]
    first, row = trellis.stops[progress.boundary], (progress.boundary - 1) % len(scores.rows)
    for index in range(np.uint32(progress.n_active)):
        slot, number = active.slots[index], np.uint32(first + index)
        hmm, cell, pending = active.hmms[slot], trellis.cells[number], trellis.pending[slot]
        cell.matrix, cell.word, cell.phone = hmm.matrix, hmm.word, hmm.phone
        cell.history, cell.node, cell.exit = hmm.history, hmm.node, best_exit(search.acoustics.moves, active, slot)[0]
        cell.earlier, cell.entrance = pending[_EARLIER], pending[_ENTRANCE]
        pending[_EARLIER], pending[_ENTRANCE] = number, NO_ENTRANCE
        like = load_lanes(active.scores, (slot, 0), HMM_LANES)
        emissions = emissions_of(search.acoustics.senones, scores.rows, np.uint32(hmm.model), np.uint32(row), like)
        store(trellis.lanes, (number, 0), emissions - scores.best[row])
    trellis.stops[progress.boundary + 1] = first + progress.n_active + (progress.boundary == 0)


@step
def record_entrance(trellis: Trellis, progress: Struct, slot: int, is_new: bool, source: int, score: float) -> None:
    """Note that a path with this score enters a slot, from the active HMM at the place `source`."""
    pending, entrance = trellis.pending[slot], trellis.entrances[np.uint32(progress.n_entrances)]
    if is_new:
        pending[_EARLIER], pending[_ENTRANCE] = NO_CELL, NO_ENTRANCE
    entrance.source, entrance.score = trellis.stops[np.uint32(progress.boundary)] + source, score
    entrance.next, pending[_ENTRANCE] = pending[_ENTRANCE], progress.n_entrances
    progress.n_entrances += 1
