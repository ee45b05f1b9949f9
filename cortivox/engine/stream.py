"""Live recognition: audio in chunks, utterances as they end."""

from cortivox.engine.decoder import Decoder
from cortivox.engine.live import LiveSignal
from cortivox.engine.readings import result_of
from cortivox.engine.results import Result
from cortivox.engine.search.paths import Search
from cortivox.engine.sources import Source


class Stream(LiveSignal[Search]):
    """Live recognition, for one thread at a time. `feed` and `finish` return a result for each finished utterance."""

    _BATCH_SECONDS = 0.6  # delays nothing: the end of an utterance and `partial` both catch up

    def __init__(self, decoder: Decoder, source: Source, sample_rate: float | None, alternatives: int) -> None:
        super().__init__(source, sample_rate, decoder.searches)
        self._decoder, self._alternatives = decoder, alternatives

    @property
    def partial(self) -> str:
        """The best guess at the words of the utterance in progress."""
        self._catch_up()
        return "" if self._start is None else " ".join(span.word for span in self._search.partial() if span.word)

    def _results(self, start: float, end: float, final: bool) -> list[Result]:
        if not final:
            return []
        paths = self._search.finish(max(self._alternatives, 1))
        readings = self._decoder.readings(paths, start, end, self._scorer.step_seconds)
        result = result_of([readings], self._alternatives, offset=start, duration=end - start)
        return [result] if result.words else []
