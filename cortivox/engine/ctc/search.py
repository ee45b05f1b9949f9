"""A search as a CTC model needs it: reduced frames go in, and spans come out in frames."""

from cortivox.engine.ctc.frame_reducer import FrameReducer
from cortivox.engine.ctc.prefixes import PrefixSearch
from cortivox.engine.search.beam import BeamSearch
from cortivox.engine.search.paths import Path, Span
from cortivox.models.ctc.model import BLANK_PHONE
from cortivox.models.word_graph import WordGraph

_PAUSE = (BLANK_PHONE,)
_DUPLICATES_PER_READING, _MOST_DUPLICATES = 3, 100  # other tokens for the same words are no new reading


class CTCSearch(FrameReducer[BeamSearch | PrefixSearch]):
    """Its spans leave no gaps: a word ends with its last letter, and a pause has all that lies between words."""

    def use(self, graph: WordGraph) -> None:
        """Search another graph from now on, and begin an utterance."""
        self._search.use(graph)
        self.start()

    def partial(self) -> list[Span]:
        """Return the finished words of the best path so far."""
        self._catch_up(final=False)
        return self._timed([span for span in self._search.partial() if span.end < len(self._frames)])

    def finish(self, n_best: int = 1) -> list[Path]:
        """End the utterance. Return at least one path and at most `n_best`, with different words, best first."""
        self._catch_up(final=True)
        readings: dict[tuple[str, ...], Path] = {}
        for path in self._search.finish(n_best + min(_DUPLICATES_PER_READING * (n_best - 1), _MOST_DUPLICATES)):
            spans = self._timed(path.spans)
            readings.setdefault(tuple([span.word for span in spans if span.word]), path._replace(spans=spans))
        return list(readings.values())[:n_best]

    def _timed(self, spans: list[Span]) -> list[Span]:
        timed, now, unexplained = [], 0, 0.0
        for span in spans:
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
