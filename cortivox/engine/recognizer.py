"""Speech to text."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import Job, Pipeline, Progress
from cortivox.engine.decoder import Decoder
from cortivox.engine.endpointer import Endpointer
from cortivox.engine.presets import Preset
from cortivox.engine.readings import Reading, result_of
from cortivox.engine.results import Result
from cortivox.engine.scoring.scorer import Scorer
from cortivox.engine.scoring.speaker import Speaker
from cortivox.engine.setup import Dictionary, Model, setup_of
from cortivox.engine.sources import Source
from cortivox.engine.stream import Stream
from cortivox.engine.vocabulary import GrammarSource, LanguageModel, Phrases, vocabulary_of
from cortivox.errors import InputError
from cortivox.frontend.audio import Audio, read_samples
from cortivox.frontend.segmenter import FILE_PAUSE_SECONDS, Piece
from cortivox.models.formats.word_list import WordList

if TYPE_CHECKING:
    from cortivox.engine.cortical.beliefs import SpeechBeliefs

MAX_ALTERNATIVES = 1000

Utterances = list[list[Reading]]  # the readings of each


class Recognizer(Pipeline):
    """Turns speech into words with times and confidences. One may serve many threads, and it pickles small.

    Args:
        model: "en-us", "en-us-gaussian", a model file, a Sphinx folder, a `CTCModel`, or the name or folder of a
            CTC model of the transformers library.
        dictionary: pronunciations, in place of the model's.
        lm: an n-gram model, in place of the model's.
        grammar: a JSGF or FSG file, JSGF text or a `Grammar`. Speech that it does not cover gives empty text.
        phrases: likewise, a list of phrases or a file with one on each line.
        words: names and jargon to add, as a list, a file, or a mapping to a pronunciation, a boost or both.
        search: "viterbi" for the beam search, or "cortical" for the CBHMM.
        preset: "fast", "balanced" or "accurate".
        cortical_mode: "gated", "fused", "bottom_up" or "literal".
    """

    def __init__(
        self,
        model: Model = "en-us",
        *,
        dictionary: Dictionary = None,
        lm: LanguageModel = None,
        grammar: GrammarSource = None,
        phrases: Phrases = None,
        words: WordList | None = None,
        search: str = "viterbi",
        preset: str | Preset = "balanced",
        cortical_mode: str = "gated",
    ) -> None:
        phrases, words = self._kept("phrases", phrases), self._kept("words", words)
        self._setup = setup = setup_of(model, dictionary, preset)
        self.sample_rate = setup.sample_rate
        self._words, self._search = words, (search, cortical_mode)
        self._decoder = Decoder(setup, vocabulary_of(setup, lm, grammar, phrases, words), *self._search)

    def with_grammar(self, grammar: GrammarSource = None, *, phrases: Phrases = None) -> Self:
        """Return a recogniser for another grammar or phrase list, which shares this one's loaded model."""
        variant, setup = self._variant(lm=None, grammar=grammar, phrases=phrases), self._setup
        phrases = variant._kept("phrases", phrases)
        variant._decoder = Decoder(setup, vocabulary_of(setup, None, grammar, phrases, self._words), *self._search)
        return variant

    def transcribe(
        self, audio: Audio, sample_rate: float | None = None, *, alternatives: int = 0, jobs: int | None = None
    ) -> Result:
        """Transcribe a path, a binary file, or an array with its `sample_rate`, of any length.

        `alternatives` asks for up to that many readings, best first. `jobs` threads share a long recording.
        """
        return self._run(audio, sample_rate, jobs, alternatives=_checked_count(alternatives))

    def transcribe_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        alternatives: int = 0,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Yield a result for each input in order, on `jobs` threads or any executor. A failure is in its `error`."""
        return self._run_many(inputs, executor, jobs, sample_rate, progress, alternatives=_checked_count(alternatives))

    def decode(self, log_probs: Any, *, alternatives: int = 0) -> Result:
        """Transcribe scores of any length: (T, V) logits or log-probabilities, or an iterator over chunks of them.

        The columns are a CTC model's tokens, or an acoustic model's senones.
        """
        source, alternatives = self._decoder.setup.scores, _checked_count(alternatives)
        read = partial(self._readings, source, source.new_scorer(), alternatives=alternatives)
        return source.result(log_probs, lambda pieces: result_of(list(map(read, pieces)), alternatives))

    def stream(self, sample_rate: float | None = None, *, alternatives: int = 0, scores: bool = False) -> Stream:
        """Begin live recognition of audio at `sample_rate`, which defaults to the model's.

        With `scores`, or a CTC model without a network, the stream takes rows of scores as `decode` does.
        """
        source = self._decoder.setup.live_source(scores)
        return Stream(self._decoder, source, sample_rate, _checked_count(alternatives))

    def beliefs(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        text: str | None = None,
        start: float = 0.0,
        end: float | None = None,
    ) -> "SpeechBeliefs":
        """Return the CBHMM's beliefs in words, phones and phone states at each step, from `start` to `end` seconds.

        A large vocabulary is narrowed to the recognised words and their rivals. `text` says what was spoken.
        """
        from cortivox.engine.cortical.beliefs import MAX_SECONDS, speech_beliefs

        end = min(math.inf if end is None else end, start + MAX_SECONDS + 1)  # enough to know that it is too long
        return speech_beliefs(self._decoder, read_samples(audio, self.sample_rate, sample_rate, start, end), text)

    def _process(self, job: Job, alternatives: int) -> Result:
        if self._decoder.first_pass is None:
            return super()._process(job, alternatives=alternatives)
        from cortivox.engine.adaptation.second_pass import Fold, VoiceLearner

        learner = VoiceLearner(self._decoder.first_pass)

        def decoded(fold: Fold) -> dict[int, Utterances]:
            voiced = zip(fold.pieces, learner.taught(fold), strict=True)
            return {piece.start_sample: self._decode_piece(piece, alternatives, speaker) for piece, speaker in voiced}

        by_start: dict[int, Utterances] = {}
        for part in job.map(decoded, learner.folds(job.pieces(self.sample_rate), job.map)):
            by_start |= part
        return self._join([by_start[start] for start in sorted(by_start)], alternatives)

    def _decode_piece(self, piece: Piece, alternatives: int, speaker: Speaker | None = None) -> Utterances:
        decoder = self._decoder
        if speaker is not None:
            return [self._readings(decoder.setup, decoder.acoustic_setup.scorer_for(speaker), piece, alternatives)]
        with decoder.scorers.borrowed() as scorer:
            read = partial(self._readings, decoder.setup, scorer, alternatives=alternatives)
            whole = read(piece)
            if whole[0].words or not isinstance(scorer, Endpointer):
                return [whole]
            # Noise hides pauses from the segmenter, so what a grammar rejects may be several commands.
            cuts = [round(pause * self.sample_rate) for pause in scorer.pauses(FILE_PAUSE_SECONDS)]
            return list(map(read, piece.cut_at(cuts))) if cuts else [whole]

    def _readings(self, source: Source, scorer: Scorer, piece: Piece, alternatives: int) -> list[Reading]:
        paths = self._decoder.paths(scorer, piece.samples, max(alternatives, 1))
        start, end = piece.start_sample, piece.start_sample + len(piece.samples)
        return self._decoder.readings(paths, start / source.sample_rate, end / source.sample_rate, scorer.step_seconds)

    def _join(self, parts: list[Utterances], alternatives: int) -> Result:
        return result_of([readings for part in parts for readings in part], alternatives)


def _checked_count(alternatives: int) -> int:
    if not isinstance(alternatives, Integral) or not 0 <= alternatives <= MAX_ALTERNATIVES:
        raise InputError(f"alternatives is {alternatives!r}, expected a whole number from 0 to {MAX_ALTERNATIVES}")
    return int(alternatives)
