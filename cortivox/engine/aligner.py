"""Word and phone times for a known text."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

from cortivox.engine.backends.loading import Model, load_backend
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.engine.batch.pipeline import Channels, Pipeline, Progress
from cortivox.engine.batch.recipe import rereadable
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.results import AnyResult
from cortivox.engine.results.finishing import Draft
from cortivox.engine.tuning.preset import PresetName
from cortivox.errors import InputError
from cortivox.files import PathLike, read_text
from cortivox.frontend.audio import Audio, Channel, Selection
from cortivox.models.formats.word_list import WordList


@dataclass(frozen=True)
class _Config:
    model: Model
    dictionary: Dictionary
    words: WordList | None
    preset: PresetName
    language: str | None


class Aligner(Pipeline[AnyResult]):
    """Finds when each word and phone of a text is spoken. One may serve many threads, and it pickles small.

    The text need not be exact: words that nobody says come back without times, and sound that it lacks is passed over.

    Args:
        model: "en-us", "en-us-gaussian", a model file, a Sphinx folder, or a CTC model as for `Recognizer`.
        language: the one that is spoken, such as "de", in which numbers are read; default: the model's.
        dictionary: pronunciations, in place of the model's.
        words: further pronunciations, as a file or a mapping.
        preset: "fast", "balanced" or "accurate": the width of the search, which matters where the text is imperfect.

    >>> result = Aligner().align("samples/command.flac", "Turn on the kitchen light!")
    >>> [phone.phone for phone in result.words[-1].phones]
    ['L', 'AY', 'T']
    """

    def __init__(
        self,
        model: Model = "en-us",
        *,
        language: str | None = None,
        dictionary: Dictionary = None,
        words: WordList | None = None,
        preset: PresetName = "balanced",
    ) -> None:
        config = _Config(model, dictionary, rereadable(words), preset, language)
        self._aligner = load_backend(model, dictionary, preset, language).text_aligner(config.words)
        super().__init__(config, self._aligner.sources)

    def align(
        self,
        audio: Audio,
        text: str | os.PathLike[str],
        sample_rate: float | None = None,
        *,
        channel: Channel = "auto",
        track: int | None = None,
        jobs: int | None = None,
    ) -> AnyResult:
        """Align a path, a binary file, or an array with its `sample_rate`, of any length.

        `text` is plain text, SubRip, WebVTT or a TextGrid, or a `pathlib.Path` to such a file. Its speaker labels,
        time stamps and notes in brackets are not words; a label becomes their `speaker`. `jobs` threads share a long
        recording. A text that is empty or does not match the audio raises `InputError`. A CTC model also takes its
        (T, V) scores, or an iterator over chunks of them. `channel` and `track` are as for `Recognizer.transcribe`.
        """
        if not isinstance(text, str | os.PathLike):
            raise InputError(f"the text is a {type(text).__name__}, expected a string or a pathlib.Path")
        text = text if isinstance(text, str) else read_text(text)
        is_scores = self._sources.is_scores(audio, sample_rate)
        return self._run(audio, sample_rate, jobs, is_scores, Selection(channel, track), text=text)

    def align_many(
        self,
        corpus: PathLike | Iterable[Utterance],
        executor: Executor | None = None,
        *,
        jobs: int | None = None,
        sample_rate: float | None = None,
        channel: Channel = "auto",
        track: int | None = None,
        progress: Progress | None = None,
    ) -> Generator[AnyResult, None, None]:
        """Yield a result for each utterance of a corpus folder or a list, in order. A failure is in its `error`."""
        utterances = read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus
        return self._run_many(utterances, executor, jobs, sample_rate, progress, Selection(channel, track))

    def _process_channels(self, channels: Channels, text: str | None = None, **_: object) -> Draft:
        return self._aligner.align(text or channels.utterance.text or "", channels)
