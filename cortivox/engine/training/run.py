"""One training run: from a corpus, through stages that it can resume after, to a saved model."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from cortivox import __version__
from cortivox.engine.batch.parallel import job_count
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.training.checkpoints import Checkpoint, Record, latest_checkpoint
from cortivox.engine.training.flat_start import flat_model
from cortivox.engine.training.front_end import suitable_front_end
from cortivox.engine.training.inputs import Corpus, checked_output, listed_utterances
from cortivox.engine.training.language import Language
from cortivox.engine.training.network import NETWORK_PASSES, require_torch, with_network
from cortivox.engine.training.report import TrainingReport
from cortivox.engine.training.stages import Stage, recipe, run_stage
from cortivox.engine.training.training_set import TooLittleSpeechError, TrainingSet
from cortivox.engine.training.workshop import Workshop
from cortivox.files import PathLike
from cortivox.models.acoustic.model import AcousticModel
from cortivox.models.cache import content_digest

_log = logging.getLogger(__name__)


def train(
    corpus: Corpus,
    output: PathLike,
    *,
    dictionary: Dictionary = None,
    graphemes: bool = False,
    language: str | None = None,
    codebook: str = "state",
    senones: int | None = None,
    gaussians: int | None = None,
    network: bool = False,
    overwrite: bool = False,
    sample_rate: int | None = None,
    executor: Executor | None = None,
    jobs: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> TrainingReport:
    """Train an acoustic model from nothing, and save it. The same call resumes a run that was killed.

    Args:
        corpus: a Kaldi-style data folder, a folder of audio with a `.txt` or `.lab` beside each file, or `Utterance`s.
        output: the model file. Features and checkpoints lie in a folder beside it until it is written.
        dictionary: pronunciations; by default the built-in English ones.
        graphemes: use the letters of each word as its phones, in place of a dictionary.
        language: a tag such as "de", which says how numbers are read.
        codebook: the Gaussians belong to each tied "state", to each "phone", or are one "global" set.
        senones: the most tied states; by default it follows the amount of speech.
        gaussians: the most Gaussians in a codebook; likewise.
        network: go on to train a learned quantiser, which needs PyTorch.
        overwrite: replace `output` if it exists.
        sample_rate: the rate of headerless 16-bit PCM.
        executor: runs the tasks, in place of `jobs` threads. Its workers must see the corpus and the output's folder.
        jobs: how many tasks run at once. The model is the same for any number.
        progress: called with the share of the work that has been done since the last call.

    Example:
        report = train("recordings", "letters.model", graphemes=True)
        print(*report.lines(), sep="\\n")
    """
    stages, jobs = recipe(codebook, senones, gaussians), job_count(jobs)
    if network:
        require_torch()
    listed = listed_utterances(corpus)
    output = checked_output(output, overwrite, listed, corpus, dictionary)
    texts = [utterance.text or "" for utterance in listed if not utterance.error]
    words = Language(texts, dictionary, graphemes, language)
    speech = TrainingSet.of(listed, words.pronouncer)
    if not speech.utterances:
        speech.require_speech(0)

    def on_work(passes: float) -> None:
        if progress:
            progress(passes / (sum(stage.work for stage in stages) + network * NETWORK_PASSES))

    key = content_digest(ascii((__version__, speech.digest(), words.lexicon.digest, stages, sample_rate)).encode())
    workshop = Workshop(output, key, executor, jobs, on_work)
    workshop.stock(speech, words.sounds, sample_rate)
    flat = flat_model(output.stem, words.phones, suitable_front_end(speech.utterances, sample_rate))
    _, model, record = _run_stages(stages, flat, speech, workshop)
    model = replace(words.given_to(model, speech.transcripts), name=output.stem)
    if network:
        model = with_network(model, workshop)
    model.save(output)
    workshop.remove()
    return TrainingReport(
        model,
        n_utterances=len(speech.utterances) - len(record.faults) - len(record.misfits),
        seconds=record.seconds,
        likelihoods=record.likelihoods,
        skipped=speech.skipped(record.faults),
        misfits=[speech.name(number) for number in record.misfits],
        guessed_words=words.guessed_words(speech.transcripts),
        unseen_phones=record.unseen_phones,
    )


def _run_stages(stages: Sequence[Stage], flat: AcousticModel, speech: TrainingSet, workshop: Workshop) -> Checkpoint:
    """Run the stages that no earlier run has finished, with a checkpoint after each."""
    reached = latest_checkpoint(workshop.folder, len(stages)) or Checkpoint(0, flat, Record())
    for number, stage in enumerate(stages, 1):
        workshop.choose(stage.n_words)
        if number <= reached.n_stages:
            _log.info("Stage %d of %d, %s: done in an earlier run.", number, len(stages), stage.name)
            workshop.on_work(stage.work)
        else:
            _log.info("Stage %d of %d: %s.", number, len(stages), stage.name)
            try:
                reached = run_stage(stage, reached, speech, workshop)
            except TooLittleSpeechError:
                if not reached.n_stages:  # later on, the recordings may only be out of reach for a while
                    workshop.remove()
                raise
            reached.save(workshop.folder)
        workshop.remove_superseded()  # no sooner, so that a call that fails at once costs no earlier run its work
    return reached
