"""The beam search as a CTC model needs it: reduced frames go in, and spans come out in frames and whole words."""

from collections.abc import Callable, Iterator
from statistics import fmean

from cortivox.engine.ctc.frame_reducer import FrameReducer
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.paths import Path, Span
from cortivox.models.ctc.fragments import BETWEEN_WORDS, FRAGMENT
from cortivox.models.ctc.model import BLANK_PHONE, CTCModel
from cortivox.models.ctc.units import DELIMITER, OPENER
from cortivox.models.word_graph import WordGraph

_ASTRAY = -25.0
_PAUSE = (BLANK_PHONE,)
_DUPLICATES_PER_READING, _MOST_DUPLICATES = 10, 500  # a known word may also be spelled out, which is no new reading


class CTCSearch(FrameReducer[BeamSearch]):
    """Its spans leave no gaps: a word ends with its last letter, and a pause has all that lies between words.

    A narrow beam may drop the spelled-out form of a long unknown word before the sound parts from a known one. The
    path then fits very badly somewhere, and the search that `wider` returns goes through the utterance again. It also
    finds the alternatives, so that asking for them does not change the best path.
    """

    def __init__(
        self, search: BeamSearch, model: CTCModel, sure_margin: float, wider: Callable[[], BeamSearch] | None
    ) -> None:
        super().__init__(search, model, sure_margin)
        self._wider = wider

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
        self._search.use(graph)
        self._wider = None
        self.start()

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        self._catch_up(final=False)
        return self._timed(self._search.partial())

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""
        self._catch_up(final=True)
        readings: dict[tuple[str, ...], Path] = {}
        for path in self._paths(n_best + min(_DUPLICATES_PER_READING * (n_best - 1), _MOST_DUPLICATES)):
            spans = self._timed(path.spans)
            readings.setdefault(tuple([span.word for span in spans if span.word]), path._replace(spans=spans))
        return list(readings.values())[:n_best]

    def _paths(self, n_best: int) -> list[Path]:
        if self._wider is None:
            return self._search.finish(n_best)
        (best,) = self._search.finish()
        is_astray = not best.complete or any(span.acoustic < _ASTRAY for span in best.spans)
        if n_best == 1 and not is_astray:
            return [best]
        wider = self._wider()
        wider.start()
        self._feed(wider, self._blocks)
        paths = wider.finish(n_best)
        return paths if is_astray else [best, *(path._replace(score=min(path.score, best.score)) for path in paths)]

    def _timed(self, spans: list[Span]) -> list[Span]:
        timed, now, unexplained = [], 0, 0.0
        for span in _whole_words(spans):
            if span.word is None:
                unexplained += span.acoustic
                continue
            units = span.phones[:-1] if span.phones[-1] == self._delimiter else span.phones
            start, end = self._in_frames(span.start, span.end, len(units))
            if start > now:
                timed.append(Span(None, _PAUSE, now, start, span.history, 1.0, unexplained))
            if end > start:
                timed.append(Span(span.word, units, start, end, *span[4:]))
            now, unexplained = end, 0.0
        if spans and self._frames[spans[-1].end] > now:
            timed.append(Span(None, _PAUSE, now, self._frames[spans[-1].end], spans[-1].history, 1.0, unexplained))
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
