"""Learning a recording's voice from a quick first pass, so that the real pass scores it with a codebook of its own.

A codebook that was fitted to an utterance would only confirm the first pass's errors in it. So the utterances of a
passage are split into folds, and each fold gets a codebook that is adapted to the others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cortivox.engine.adaptation import mllr
from cortivox.engine.adaptation.labels import LabelledFrames, recognised_frames, speech_seconds
from cortivox.engine.batch.parallel import Map
from cortivox.engine.inputs.senones import SenoneSource
from cortivox.engine.inputs.sources import Cut, Source, Sources
from cortivox.engine.recognition.graph_decoder import GraphDecoder
from cortivox.engine.recognition.vocabulary import Vocabulary
from cortivox.engine.results.finishing import Hypothesis
from cortivox.engine.scoring.speaker import Speaker, adapter_for
from cortivox.engine.search.paths import Search
from cortivox.engine.tuning.preset import Preset
from cortivox.models.acoustic.model import AcousticModel

_PASSAGE_SECONDS = 180.0  # of speech that is held at once; longer passages learn more, but follow a new voice later
_SHORTEST_PASSAGE_SECONDS = 30.0
_N_FOLDS = 4


class Fold(NamedTuple):
    """Some utterances, each with its speaker if there was a first pass, and the labelled frames of the others."""

    cuts: Sequence[Cut]
    speakers: Sequence[Speaker | None]
    adaptation_data: Sequence[LabelledFrames] = ()


class TwoPassDecoder(GraphDecoder):
    """Runs the first pass over a recording's audio, and fits codebooks to what it hears."""

    def __init__(
        self,
        model: AcousticModel,
        preset: Preset,
        vocabulary: Vocabulary,
        new_search: Callable[[], Search],
        first_pass: GraphDecoder,
    ) -> None:
        self._model, self._first_pass, self._audio = model, first_pass, SenoneSource(model, preset)
        super().__init__(Sources(self._audio, self._audio.scores), preset, vocabulary, new_search)

    def decode(self, source: Source, cuts: Iterable[Cut], n_best: int, each: Map) -> Iterable[list[Hypothesis]]:
        if source is not self._audio:
            return super().decode(source, cuts, n_best, each)

        def decoded(fold: Fold) -> dict[float, list[Hypothesis]]:
            voiced = zip(fold.cuts, self.adapted_speakers(fold), strict=True)
            return {
                cut.start: self.decode_cut(self._audio.new_scorer(known=voice), n_best, cut) for cut, voice in voiced
            }

        by_start = {start: heard for part in each(decoded, self.folds(cuts, each)) for start, heard in part.items()}
        return [by_start[start] for start in sorted(by_start)]

    def folds(self, cuts: Iterable[Cut], each: Map) -> Iterator[Fold]:
        """Yield folds that together hold every utterance. `each` is a `map` that may use threads."""
        passage: list[Cut] = []
        for cut in cuts:
            passage.append(cut)
            if self._seconds(passage) >= _PASSAGE_SECONDS:
                yield from self._split(passage, each)
                passage = []
        if len(passage) > 1 and self._seconds(passage) >= _SHORTEST_PASSAGE_SECONDS:
            yield from self._split(passage, each)
        else:
            yield from (Fold([cut], [None]) for cut in passage)

    def adapted_speakers(self, fold: Fold) -> Sequence[Speaker | None]:
        """Return a fold's speakers with their adapted codebook. That is large, so it is made only when needed."""
        if speech_seconds(self._model, fold.adaptation_data) < mllr.LEAST_SECONDS:
            return fold.speakers
        speakers = [speaker for speaker in fold.speakers if speaker]
        step = self._first_pass.preset.search.frames_per_step  # only these frames have labels of their own
        frames = [LabelledFrames(part.features[::step], part.senones[::step]) for part in fold.adaptation_data]
        codebook = mllr.adapted(speakers[0].codebook, frames, self._model, n_rounds=1)
        return [replace(speaker, codebook=codebook) for speaker in speakers]

    def _seconds(self, passage: list[Cut]) -> float:
        return sum(len(cut.signal) for cut in passage) / self._model.features.sample_rate

    def _split(self, passage: list[Cut], each: Map) -> Iterator[Fold]:
        speakers, labelled = zip(*each(self._label, passage), strict=True)
        by_band = defaultdict(list)  # a narrower band, such as a telephone's, has a codebook of its own
        for number, speaker in enumerate(speakers):
            by_band[speaker.band.n_heard].append(number)
        for alike in by_band.values():
            for first in range(min(_N_FOLDS, len(alike))):
                own = alike[first::_N_FOLDS]
                others = [labelled[number] for number in alike if number not in own and labelled[number]]
                yield Fold([passage[number] for number in own], [speakers[number] for number in own], others)

    def _label(self, cut: Cut) -> tuple[Speaker, LabelledFrames | None]:
        speaker = adapter_for(self._model).fit(cut.signal)
        return speaker, recognised_frames(self._first_pass, speaker, cut.signal)
