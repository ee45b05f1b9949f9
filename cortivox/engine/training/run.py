"""One training run: from a corpus, through stages that it can resume after, to a saved model."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from cortivox import __version__
from cortivox.engine.backends.senones import SenoneBackend
from cortivox.engine.batch.parallel import job_count
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.training.checkpoints import Checkpoint, Record, latest_checkpoint
from cortivox.engine.training.config import TrainingConfig
from cortivox.engine.training.flat_start import flat_model
from cortivox.engine.training.front_end import suitable_front_end
from cortivox.engine.training.inputs import Corpus, claimed_output, listed_utterances
from cortivox.engine.training.language import Language
from cortivox.engine.training.long_recordings import in_sentences
from cortivox.engine.training.network import NETWORK_PASSES, with_network
from cortivox.engine.training.report import TrainingReport
from cortivox.engine.training.shards import MAX_SECONDS
from cortivox.engine.training.stages import Stage, recipe, run_stage
from cortivox.engine.training.training_set import TooLittleSpeechError, TrainingSet
from cortivox.engine.training.work_folder import WorkFolder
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
    config = TrainingConfig(dictionary, graphemes, language, codebook, senones, gaussians, network)
    stages, jobs = recipe(config), job_count(jobs)
    listed = listed_utterances(corpus)
    with claimed_output(output, overwrite, listed, corpus, dictionary) as output:
        listed = in_sentences(listed, MAX_SECONDS, lambda: SenoneBackend().text_aligner(None), sample_rate, jobs)
        texts = [utterance.text or "" for utterance in listed if not utterance.error]
        words = Language(texts, config)
        training_set = TrainingSet.of(listed, words.pronouncer)
        if not training_set.utterances:
            training_set.require_speech(0)

        def on_work(passes: float) -> None:
            if progress:
                progress(passes / (sum(stage.work for stage in stages) + network * NETWORK_PASSES))

        key = content_digest(
            ascii((__version__, training_set.digest(), words.lexicon.digest, stages, sample_rate)).encode()
        )
        work = WorkFolder(output, key, executor, jobs, on_work)
        work.create_shards(training_set, words.phone_ids, sample_rate)
        flat = flat_model(output.stem, words.phones, suitable_front_end(training_set.utterances, sample_rate))
        _, model, record = _run_stages(stages, flat, training_set, work)
        model = replace(words.given_to(model, training_set.transcripts), name=output.stem)
        if network:
            model = with_network(model, work)
        model.save(output)
        work.remove()
    return TrainingReport(
        model,
        n_utterances=len(training_set.utterances) - len(record.faults) - len(record.misfits),
        seconds=record.seconds,
        likelihoods=record.likelihoods,
        skipped=training_set.skipped(record.faults),
        misfits=[training_set.name(number) for number in record.misfits],
        guessed_words=words.guessed_words(training_set.transcripts),
        unseen_phones=record.unseen_phones,
    )


def _run_stages(
    stages: Sequence[Stage], flat: AcousticModel, training_set: TrainingSet, work: WorkFolder
) -> Checkpoint:
    """Run the stages that no earlier run has finished, with a checkpoint after each."""
    reached = latest_checkpoint(work.path, len(stages)) or Checkpoint(0, flat, Record())
    for number, stage in enumerate(stages, 1):
        work.use_shards(stage.n_words)
        if number <= reached.n_stages:
            _log.info("Stage %d of %d, %s: done in an earlier run.", number, len(stages), stage.name)
            work.on_work(stage.work)
        else:
            _log.info("Stage %d of %d: %s.", number, len(stages), stage.name)
            try:
                reached = run_stage(stage, reached, training_set, work)
            except TooLittleSpeechError:
                if not reached.n_stages:  # later on, the recordings may only be out of reach for a while
                    work.remove()
                raise
            reached.save(work.path)
        work.remove_superseded()  # no sooner, so that a call that fails at once costs no earlier run its work
    return reached
