"""One training run: from a corpus, through stages that it can resume after, to a saved model."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from cortivox import __version__
from cortivox.engine.batch.corpus import Utterance
from cortivox.engine.batch.parallel import job_count
from cortivox.engine.setup import Dictionary
from cortivox.engine.training.front_end import suitable_front_end
from cortivox.engine.training.graphs import PHONE, SILENCE, Transcript
from cortivox.engine.training.inputs import Corpus, checked_output, listed_utterances, readings_of_text, why_skipped
from cortivox.engine.training.language import Language
from cortivox.engine.training.network import require_torch, with_network
from cortivox.engine.training.report import TrainingReport
from cortivox.engine.training.stages import CODEBOOKS, MAX_GAUSSIANS, MAX_SENONES, Stage, flat_model, recipe, run_stage
from cortivox.engine.training.workshop import Workshop
from cortivox.errors import CortivoxError, InputError
from cortivox.files import PathLike, atomic_path, read_text
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.cache import content_digest

FEWEST_SECONDS = 10.0
_MISFIT_PER_FRAME, _MISFIT_ALLOWANCE = 3.5, 100.0  # nats by which an utterance may trail the usual fit, and once more
_NETWORK_PASSES = 1000  # roughly; it only paces the progress

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Record:
    """What a checkpoint remembers beside its model. Utterances are given by their numbers."""

    likelihoods: dict[str, list[float]]
    faults: list[tuple[int, str]]
    misfits: list[int]
    seconds: float
    unseen_phones: list[str]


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
    """
    stages, jobs = _checked_recipe(codebook, senones, gaussians), job_count(jobs)
    if network:
        require_torch()
    listed = listed_utterances(corpus)
    output = checked_output(output, overwrite, corpus, listed, dictionary)
    words = Language(
        [utterance.text or "" for utterance in listed if not utterance.error], dictionary, graphemes, language
    )
    utterances, transcripts, skipped = _readable(listed, words)
    _require_speech(FEWEST_SECONDS if utterances else 0, skipped)

    model = flat_model(output.stem, words.phones, suitable_front_end(utterances, sample_rate))
    key = _key(utterances, transcripts, stages, words.lexicon.digest, sample_rate)
    work = sum(stage.work for stage in stages) + network * _NETWORK_PASSES
    workshop = Workshop(output, key, executor, jobs, lambda passes: progress(passes / work) if progress else None)
    workshop.stock(utterances, transcripts, words.sounds, sample_rate)
    model, record = _run_stages(stages, model, workshop, utterances, skipped)

    n_used = len(utterances) - len(record.faults) - len(record.misfits)
    model = replace(words.given_to(model, transcripts), name=output.stem)
    if network:
        model = with_network(model, workshop, _NETWORK_PASSES - 1)
    model.save(output)
    workshop.remove()
    skipped |= {str(utterances[number].id): fault for number, fault in record.faults}
    misfits = [str(utterances[number].id) for number in record.misfits]
    guessed = words.guessed_words(transcripts)
    return TrainingReport(
        model, n_used, record.seconds, record.likelihoods, skipped, misfits, guessed, record.unseen_phones
    )


def _checked_recipe(codebook: str, senones: int | None, gaussians: int | None) -> list[Stage]:
    if codebook not in CODEBOOKS:
        raise InputError(f"codebook is {codebook!r}, expected one of {', '.join(CODEBOOKS)}")
    for name, size, most in (("senones", senones, MAX_SENONES), ("gaussians", gaussians, MAX_GAUSSIANS)):
        if size is not None and not (isinstance(size, int) and 1 <= size <= most):
            raise InputError(f"{name} is {size!r}, expected a whole number from 1 to {most}")
    return recipe(codebook, senones, gaussians)


def _readable(listed: Iterable[Utterance], words: Language) -> tuple[list[Utterance], list[Transcript], dict[str, str]]:
    """Return the utterances whose text can be pronounced, their transcripts, and why the others are skipped."""
    utterances, transcripts, skipped = [], list[Transcript](), {}
    for utterance in listed:
        try:
            path = str(Path(utterance.usable_path).absolute())
            transcripts.append(readings_of_text(words.pronouncer, utterance.text or ""))
            utterances.append(replace(utterance, path=path))
        except CortivoxError as error:
            skipped[str(utterance.id)] = str(error)
    return utterances, transcripts, skipped


def _key(utterances: Iterable[Utterance], *settings: object) -> str:
    """Hash all that the model depends on; recordings by their size and time."""
    stamps = []
    for utterance in utterances:
        with suppress(OSError, ValueError):
            status = Path(utterance.usable_path).stat()
            stamps.append((utterance, status.st_size, status.st_mtime_ns))
    return content_digest(ascii((__version__, stamps, settings)).encode())


def _run_stages(
    stages: Sequence[Stage],
    model: AcousticModel,
    workshop: Workshop,
    utterances: Sequence[Utterance],
    skipped: dict[str, str],
) -> tuple[AcousticModel, _Record]:
    record = _Record({}, [], [], 0.0, [])
    for number, stage in enumerate(stages, 1):
        model_path, record_path = (workshop.folder / f"stage-{number}.{suffix}" for suffix in ("model", "json"))
        workshop.choose(stage.n_words)
        if record_path.exists():
            _log.info("Stage %d of %d, %s: done in an earlier run.", number, len(stages), stage.name)
            model, record = load_model(model_path), _Record(**json.loads(read_text(record_path)))
            workshop.on_work(stage.work)
            continue
        _log.info("Stage %d of %d: %s.", number, len(stages), stage.name)
        try:
            model, record = _run_stage(stage, model, workshop, record, utterances, skipped)
        except _TooLittleError:
            workshop.remove()
            raise
        model.save(model_path)
        with atomic_path(record_path) as draft:
            draft.write_text(json.dumps(asdict(record)))
    return model, record


def _run_stage(
    stage: Stage,
    model: AcousticModel,
    workshop: Workshop,
    before: _Record,
    utterances: Sequence[Utterance],
    skipped: dict[str, str],
) -> tuple[AcousticModel, _Record]:
    heard = workshop.listen(model, stage.is_flat)
    faults = [(number, each.fault) for number, each in enumerate(heard) if each.fault]
    lengths, fits = np.array([each[:2] for each in heard]).T
    is_misfit = _misfits(fits, lengths)
    seconds = float(lengths[~is_misfit].sum()) / model.features.frame_rate
    _require_speech(seconds, skipped | {str(utterances[number].id): fault for number, fault in faults})

    moments = workshop.gather(is_misfit)
    fitted = run_stage(stage, model, moments, workshop)
    seen = {SILENCE, *moments.keys[:, PHONE].tolist()}
    return fitted.model, _Record(
        likelihoods=before.likelihoods | {stage.name: list(fitted.training.history)},
        faults=faults,
        misfits=sorted(np.flatnonzero(is_misfit).tolist(), key=fits.__getitem__),
        seconds=seconds,
        unseen_phones=[name for number, name in enumerate(model.phones.names) if number not in seen],
    )


def _misfits(fits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Mark the utterances that were heard and fit far worse than usual."""
    is_aligned = (lengths > 0) & np.isfinite(fits)
    usual = np.median(fits[is_aligned]) if is_aligned.any() else 0.0
    return (lengths > 0) & ((usual - fits - _MISFIT_PER_FRAME) * np.maximum(lengths, 1) > _MISFIT_ALLOWANCE)


class _TooLittleError(InputError):
    """Training cannot go on, so its work is not worth keeping."""


def _require_speech(seconds: float, skipped: dict[str, str]) -> None:
    if seconds < FEWEST_SECONDS:
        for name, reason in skipped.items():
            _log.warning("%s: %s", name, reason)
        raise _TooLittleError(
            f"too little usable speech to train on: {seconds:.1f} s, where at least {FEWEST_SECONDS:g} s are needed"
            + why_skipped(skipped)
        )
