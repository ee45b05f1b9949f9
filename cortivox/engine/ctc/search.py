"""The beam search as a CTC model needs it: condensed rows go in, and spans come out in frames and whole words."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from cortivox.engine.decoding import Path, Span
from cortivox.engine.scorer import RowScorer, Scorer, ready_rows
from cortivox.engine.search import BeamSearch
from cortivox.kernels.ctc import CONDENSER, FLOOR, KEPT, NO_DELIMITER, condense
from cortivox.models.ctc import BLANK_PHONE, CTCModel
from cortivox.models.ctc_units import DELIMITER, OPENER
from cortivox.models.fragments import BETWEEN_WORDS, FRAGMENT
from cortivox.models.word_graph import WordGraph

_PATHS_PER_READING = 3  # a word of the vocabulary may also be spelled out, which gives no new reading


class CondensedSearch:
    """Wraps one thread's `BeamSearch`. A frame is left out if it repeats a token that leads by `sure_margin`."""

    def __init__(self, search: BeamSearch, model: CTCModel, sure_margin: float) -> None:
        self._search, self._model, self._margin = search, model, np.float32(sure_margin)
        names = model.phones.names
        self._delimiter = names.index(DELIMITER) if model.units.closer else NO_DELIMITER
        self._rows = RowScorer(model.frame_seconds)
        # Networks write no delimiter after the last word, so every utterance gets a row that may be one.
        self._last_row = np.array([[0 if name in (names[BLANK_PHONE], DELIMITER) else FLOOR for name in names]], "f4")
        self.start()

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
        self._search.use(graph)
        self.start()

    def start(self, history: int | None = None) -> None:
        """Begin an utterance, in the given history or the graph's own start."""
        self._search.start(history)
        self._carried = np.array([(0, -1, True, -1)], CONDENSER)
        self._frames: list[int] = []  # of each row that was kept
        self._last_letters: list[int] = []

    def advance(self, scorer: Scorer) -> None:
        """Take every row of token scores that the scorer has ready."""
        model = self._model
        scores = np.ascontiguousarray(ready_rows(scorer, len(model.vocabulary)))
        rows, kept = np.empty((len(scores), len(model.phones.names)), np.float32), np.empty(len(scores), KEPT)
        n_kept = condense(scores, model.phone_of_token, self._delimiter, self._margin, self._carried, rows, kept)
        self._frames += kept["frame"][:n_kept].tolist()
        self._last_letters += kept["last_letter"][:n_kept].tolist()
        self._feed(rows[:n_kept])

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        return self._in_frames(self._search.partial())

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""
        self._feed(self._last_row)
        self._frames += [int(self._carried["frame"][0])] * 2
        self._last_letters += [int(self._carried["last_letter"][0])] * 2
        readings: dict[tuple[str, ...], Path] = {}
        for path in self._search.finish(1 + _PATHS_PER_READING * (n_best - 1)):
            spans = self._in_frames(path.spans)
            readings.setdefault(tuple(span.word for span in spans if span.word), path._replace(spans=spans))
        return list(readings.values())[:n_best]

    def _feed(self, rows: np.ndarray) -> None:
        self._rows.feed(rows, final=False)
        self._search.advance(self._rows)

    def _in_frames(self, spans: list[Span]) -> list[Span]:
        """Return spans without gaps, in which a word ends with its last letter and a pause has what follows it."""
        frames, timed, now, unexplained = self._frames, [], 0, 0.0
        for word, phones, first, stop, history, posterior, acoustic, language, *rest in _whole_words(spans):
            if word is None:
                unexplained += acoustic
                continue
            start, end = frames[first], frames[stop]
            if start > now:
                timed.append(Span(None, (BLANK_PHONE,), now, start, history, 1.0, unexplained))
            letters = phones[:-1] if phones[-1] == self._delimiter and len(phones) > 1 else phones
            if self._last_letters[stop] >= start:
                end = min(end, max(self._last_letters[stop] + 1, start + len(letters)))
            if end > start:
                timed.append(Span(word, letters, start, end, history, posterior, acoustic, language, *rest))
            now, unexplained = end, 0.0
        if spans and frames[spans[-1].end] > now:
            timed.append(Span(None, (BLANK_PHONE,), now, frames[spans[-1].end], spans[-1].history, 1.0, unexplained))
        return timed


def _whole_words(spans: list[Span]) -> Iterator[Span]:
    """Join the fragments of each word that was spelled out, with the pauses between them."""
    run: list[Span] = []
    for span in spans:
        is_fragment = span.word is not None and span.word[0] == FRAGMENT
        if run and span.word is not None and (not is_fragment or span.word[1] == OPENER):
            yield _joined(run)
            run = []
        if is_fragment or run:
            run.append(span)
        else:
            yield span
        if is_fragment and span.history == BETWEEN_WORDS:
            yield _joined(run)
            run = []
    if run:
        yield _joined(run)


def _joined(run: list[Span]) -> Span:
    parts = [span for span in run if span.word is not None]
    text = "".join(span.word[1:] for span in run if span.word).removeprefix(OPENER).removesuffix(DELIMITER)
    return run[-1]._replace(
        word=text or None,
        phones=tuple(phone for span in parts for phone in span.phones),
        start=run[0].start,
        posterior=fmean(span.posterior for span in parts),
        acoustic=sum(span.acoustic for span in run),
        language=sum(span.language for span in parts),
    )
