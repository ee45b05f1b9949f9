"""Frame-synchronous Viterbi beam search over states, phones and words, by token passing."""

from cortivox.kernels.jit import kernel, step
from cortivox.kernels.search.active import advance_hmms, block_offset, prune_hmms, set_cutoffs
from cortivox.kernels.search.layout import IMPOSSIBLE, SearchState
from cortivox.kernels.search.phone_loop import look_ahead
from cortivox.kernels.search.tokens import expand_tokens, leave_hmms
from cortivox.kernels.search.trellis import record_cells


@step
def _has_room(search: SearchState) -> bool:
    """Say whether every active HMM could leave a record, and a cell if those are kept."""
    progress, trellis = search.paths.progress[0], search.trellis
    if len(trellis.cells) and trellis.stops[progress.boundary] + progress.n_active > len(trellis.cells):
        return False
    return progress.n_records + progress.n_active <= len(search.paths.records)


@step
def _process_emitting(search: SearchState, is_last: bool) -> None:
    """Take one row of scores: advance the HMMs, prune them, and turn the paths that leave them into tokens."""
    progress = search.paths.progress[0]
    best = advance_hmms(search)
    if is_last:  # any path that can end counts
        progress.cutoff = IMPOSSIBLE
    else:
        set_cutoffs(search.active, progress, search.weights, best)
        prune_hmms(search.active, search.paths, search.weights)
    if len(search.trellis.cells):
        record_cells(search)
    leave_hmms(search)


@kernel
def advance_search(search: SearchState, n_rows: int, final: bool) -> bool:
    """Search each whole block whose look-ahead has its rows, or everything if the utterance ends at `n_rows`.

    Returns False if it stopped because a buffer must grow. The next call goes on from there, so no path is lost.
    """
    progress, reach = search.paths.progress[0], len(search.lookahead.starts) + search.weights.lookahead_steps
    while progress.boundary <= n_rows:
        is_last = final and progress.boundary == n_rows
        if not progress.is_expanding:
            if not _has_room(search):
                return False
            if block_offset(search.lookahead, progress) == 0:
                if progress.boundary + reach > n_rows and not final:
                    break
                horizon = min(progress.boundary + reach, n_rows)
                look_ahead(search.acoustics, search.scores, search.lookahead, progress.boundary, horizon)
            _process_emitting(search, is_last)
        progress.is_expanding = not (is_last or expand_tokens(search))
        if progress.is_expanding:
            return False
        progress.boundary += 1
    return True
