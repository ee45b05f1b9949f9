"""Speech to text."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from copy import copy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from cortivox.engine.backends.loading import Model, load_backend
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.pipeline import Job, Pipeline, Progress
from cortivox.engine.batch.recipe import rereadable
from cortivox.engine.recognition.decoder import (
    CorticalMode,
    DecoderConfig,
    GrammarSource,
    LanguageModel,
    Phrases,
    SearchName,
)
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.results import Result
from cortivox.engine.results.finishing import Draft
from cortivox.engine.stream import Stream
from cortivox.engine.tuning.preset import Preset, PresetName
from cortivox.errors import InputError
from cortivox.frontend.audio import Audio, Channel, Selection, read_samples
from cortivox.models.formats.word_list import WordList, joined_lists

if TYPE_CHECKING:
    from cortivox.engine.cortical.beliefs import SpeechBeliefs

MAX_ALTERNATIVES = 1000


@dataclass(frozen=True, kw_only=True)
class _Config(DecoderConfig):
    model: Model
    language: str | None
    dictionary: Dictionary
    preset: PresetName | Preset


class Recognizer(Pipeline[Result]):
    """Turns speech into words with times and confidences. One may serve many threads, and it pickles small.

    Args:
        model: "en-us", "parakeet", "en-us-gaussian", a model file, a Sphinx folder, a `CTCModel`, or the name or
            folder of a Parakeet or CTC model of the transformers library.
        language: the one that is spoken, such as "de". Parakeet is kept to it, and a model of another refuses it.
        dictionary: pronunciations, in place of the model's.
        lm: an n-gram model, in place of the model's.
        grammar: a JSGF or FSG file, JSGF text or a `Grammar`. Speech that it does not cover gives empty text.
        phrases: likewise, a list of phrases or a file with one on each line.
        words: names and jargon to add, as a list, a file, or a mapping to a pronunciation, a boost or both.
        sensitivity: from 0 to 1, for a grammar or phrases. More accepts more commands, both true and false.
        search: "viterbi" for the beam search, or "cortical" for the CBHMM.
        preset: "fast", "balanced" or "accurate".
        cortical_mode: "gated", "fused", "bottom_up" or "literal".

    Times are seconds from the start of the recording, and a confidence is the probability that a word is right.

    >>> result = Recognizer().transcribe("samples/corpus/02.flac")
    >>> result.text
    'the children played in the garden all afternoon'
    >>> 0 < result.words[0].start < result.words[0].end < result.duration
    True
    """

    def __init__(
        self,
        model: Model = "en-us",
        *,
        language: str | None = None,
        dictionary: Dictionary = None,
        lm: LanguageModel = None,
        grammar: GrammarSource = None,
        phrases: Phrases = None,
        words: WordList | None = None,
        sensitivity: float = 0.5,
        search: SearchName = "viterbi",
        preset: PresetName | Preset = "balanced",
        cortical_mode: CorticalMode = "gated",
    ) -> None:
        config = _Config(
            model=model,
            language=language,
            dictionary=dictionary,
            preset=preset,
            lm=lm,
            grammar=grammar,
            phrases=rereadable(phrases),
            words=rereadable(words),
            sensitivity=sensitivity,
            search=search,
            cortical_mode=cortical_mode,
        )
        self._backend = load_backend(model, dictionary, preset, language)
        self._configure(config)

    def with_grammar(self, grammar: GrammarSource = None, *, phrases: Phrases = None) -> Self:
        """Return a recogniser for another grammar or phrase list, which shares this one's loaded model.

        >>> Recognizer().with_grammar(phrases=["turn on the kitchen light"]).transcribe("samples/command.flac").text
        'turn on the kitchen light'
        """
        variant = copy(self)
        variant._configure(replace(self._config, lm=None, grammar=grammar, phrases=rereadable(phrases)))
        return variant

    def with_words(self, words: WordList) -> Self:
        """Return a recogniser with further names and jargon, which shares this one's loaded model.

        >>> Recognizer().with_words({"lyte": ("L AY T", 1000)}).transcribe("samples/command.flac").text
        'turn on the kitchen lyte'
        """
        variant = copy(self)
        variant._configure(replace(self._config, words=joined_lists(self._config.words, words)))
        return variant

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of the languages that it may hear; none if the model does not say."""
        return self._backend.languages

    def transcribe(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        alternatives: int = 0,
        channel: Channel = "auto",
        track: int | None = None,
        jobs: int | None = None,
    ) -> Result:
        """Transcribe a path, a binary file, or an array with its `sample_rate` in hertz, of any length.

        An array has the shape (frames,), (frames, channels) or (channels, frames). `alternatives` asks for up to that
        many readings, best first. `jobs` threads share a long recording.

        `channel` is "auto", which decodes channels apart only if they carry different talkers, "mix", "separate", or
        one channel's number. `track` picks an audio track in place of the file's default. Both count from 1.
        """
        selection, count = Selection(channel, track), _checked_count(alternatives)
        return self._run(audio, sample_rate, jobs, selection=selection, alternatives=count)

    def transcribe_many(
        self,
        inputs: Iterable[Audio | Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        alternatives: int = 0,
        channel: Channel = "auto",
        track: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Yield a result for each input in order, on `jobs` threads or any executor. A failure is in its `error`."""
        selection, count = Selection(channel, track), _checked_count(alternatives)
        return self._run_many(inputs, executor, jobs, sample_rate, progress, selection, alternatives=count)

    def decode(self, log_probs: Any, *, alternatives: int = 0) -> Result:
        """Transcribe scores of any length: (T, V) logits or log-probabilities, or an iterator over chunks of them.

        The columns are a CTC model's tokens, or an acoustic model's senones. The latter takes a row every 10 ms, or
        every 20 ms if it has a learned quantiser, on the scale of its own scores.
        """
        return self._run(log_probs, jobs=1, is_scores=True, alternatives=_checked_count(alternatives))

    def stream(
        self, sample_rate: float | None = None, *, alternatives: int = 0, scores: bool = False, rejected: bool = False
    ) -> Stream:
        """Begin live recognition of audio at `sample_rate`, which defaults to the model's.

        With `scores`, or a CTC model without a network, the stream takes rows of scores as `decode` does. With
        `rejected`, an utterance that a grammar turns down also gives a result, which has the guess and the reason.
        """
        return Stream(
            self._decoder, self._sources.of_stream(scores), sample_rate, _checked_count(alternatives), rejected
        )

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

        With a large vocabulary they cover the search's active set. `text` says what was spoken.
        """
        from cortivox.engine.cortical.beliefs import MAX_SECONDS

        end = min(math.inf if end is None else end, start + MAX_SECONDS + 1)  # enough to know that it is too long
        samples = read_samples(audio, self.sample_rate, sample_rate, start, end)
        return self._backend.beliefs(self._decoder, self._config, samples, text)

    def _configure(self, config: _Config) -> None:
        self._config, self._decoder = config, self._backend.decoder(config)
        super().__init__(config, self._decoder.sources)

    def _process(self, job: Job, alternatives: int) -> Draft:
        return Draft(list(self._decoder.decode(job.source, job.cuts(), max(alternatives, 1), job.map)), alternatives)


def _checked_count(alternatives: int) -> int:
    if not isinstance(alternatives, Integral) or not 0 <= alternatives <= MAX_ALTERNATIVES:
        raise InputError(f"alternatives is {alternatives!r}, expected a whole number from 0 to {MAX_ALTERNATIVES}")
    return int(alternatives)
