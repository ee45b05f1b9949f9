"""A kill or a full disk in the middle of any write loses no finished work, and the same call then recovers."""

import multiprocessing
import os
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest

from cortivox import InputError, adapt, load_model, train
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.training.checkpoints import latest_checkpoint
from cortivox.engine.training.work_folder import WorkFolder
from cortivox.files import atomic_path

CORPUS = Path(__file__).parents[3] / "samples" / "corpus"
UTTERANCES = read_corpus(CORPUS)[:5]
WRITES = [  # in the order of a run, each with the stages that are finished by then
    ("0.text", 0),
    ("next.model", 0),
    ("stage-1.model", 0),
    ("stage-2.model", 1),
    ("0.features", 1),
    ("0.alignment", 1),
    ("0.tree_stats", 1),
    ("stage-2.record", 1),
    ("stage-3.record", 2),
    ("0.counts", 2),
    ("output", 3),
]

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def train_letters(output, utterances=UTTERANCES, **settings):
    return train(utterances, output, graphemes=True, overwrite=True, jobs=1, **settings)


def train_network(output):
    from cortivox.engine.neural.training import NetworkShape, TrainingPlan

    plan, shares = TrainingPlan(NetworkShape(16, 32, 48, 3, 16), steps=3, batch_frames=512), []
    with patch.object(TrainingPlan, "for_hours", return_value=plan):
        train_letters(output, network=True, progress=shares.append)
    return sum(shares)


def adapt_letters(output):
    adapt(UTTERANCES, output, model=Path(__file__).with_name("graphemes.safetensors"), overwrite=True, jobs=1)


def without_room_for(name, work, output):
    """Run `work`, while the system lets the file of this name take only a few bytes."""

    @contextmanager
    def cramped_path(path):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with atomic_path(path) as draft:
            if Path(path).name == name:
                resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
            try:
                yield draft
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with patch("cortivox.saving.atomic_path", cramped_path):
        work(output)


def die_writing(*arguments):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    without_room_for(*arguments)


def killed(name, work, output, start_method="fork"):
    process = multiprocessing.get_context(start_method).Process(target=die_writing, args=(name, work, output))
    process.start()
    process.join(300)
    assert process.exitcode == -signal.SIGXFSZ


def disk_full(name, work, output):
    with pytest.raises(InputError, match=f"{name}: cannot be written: File too large"):
        without_room_for(name, work, output)
    assert not list(output.parent.rglob(".draft-*"))


def work_folder(output):
    (folder,) = output.parent.glob("*.work")
    return folder


def stages_done(output):
    checkpoint = latest_checkpoint(work_folder(output), 3)
    return checkpoint.n_stages if checkpoint else 0


def visible_files(folder):
    return [path.name for path in folder.glob("[!.]*")]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "output"
    train_letters(path)
    return path.read_bytes()


@pytest.fixture
def output(tmp_path):
    (tmp_path / "output").write_text("the old model")
    return tmp_path / "output"


@pytest.mark.parametrize("stop", [killed, disk_full])
def test_training_goes_on_after_a_stop_in_each_kind_of_write(stop, output, expected):
    for name, n_stages in WRITES:
        stop(name, train_letters, output)
        assert stages_done(output) == n_stages and output.read_text() == "the old model"
    with patch.object(WorkFolder, "align", side_effect=AssertionError("a finished stage was run again")):
        train_letters(output)
    assert output.read_bytes() == expected and visible_files(output.parent) == ["output"]


@pytest.mark.parametrize("stop", [killed, disk_full])
def test_an_adapted_model_is_replaced_whole_or_not_at_all(stop, output):
    adapt_letters(output.with_name("whole"))
    stop("output", adapt_letters, output)
    assert output.read_text() == "the old model"
    adapt_letters(output)
    assert output.read_bytes() == output.with_name("whole").read_bytes()


def test_a_stop_in_the_network_loses_neither_it_nor_the_gaussians(output):
    pytest.importorskip("torch")
    disk_full("0.examples", train_network, output)
    disk_full("network.checkpoint", train_network, output)
    disk_full("output", train_network, output)
    checkpoint = work_folder(output) / "network.checkpoint"
    finished = checkpoint.read_bytes()
    checkpoint.unlink()
    killed("network.checkpoint", train_network, output, "spawn")  # PyTorch's threads do not survive a fork
    assert stages_done(output) == 3 and not checkpoint.exists()

    checkpoint.write_bytes(finished)
    with patch("cortivox.engine.neural.training.Trainer.step", side_effect=AssertionError("a step was taken again")):
        assert train_network(output) == pytest.approx(1)
    model = load_model(output)
    assert model.quantiser.n_senones == model.codebook.n_senones and visible_files(output.parent) == ["output"]


@pytest.mark.parametrize("name", ["stage-3.model", "stage-3.record"])
def test_a_checkpoint_that_a_power_cut_emptied_costs_one_stage(name, output, expected, caplog):
    disk_full("output", train_letters, output)
    (work_folder(output) / name).write_bytes(b"")
    assert stages_done(output) == 2
    train_letters(output)
    assert output.read_bytes() == expected and "its stage is run again" in caplog.text


def test_recordings_that_are_away_for_a_while_cost_no_stage(output, tmp_path):
    here, away = Path(shutil.copytree(CORPUS, tmp_path / "corpus")), tmp_path / "away"
    utterances = read_corpus(here)[:5]

    def unplug_after_a_stage(*arguments, listen=WorkFolder.align):
        if stages_done(output):
            here.rename(away)
        return listen(*arguments)

    with patch.object(WorkFolder, "align", unplug_after_a_stage), pytest.raises(InputError, match="too little"):
        train_letters(output, utterances)
    with pytest.raises(InputError, match="too little"):
        train_letters(output, utterances)
    assert stages_done(output) == 1


def test_only_what_the_model_depends_on_starts_a_run_afresh(output, tmp_path):
    utterances = read_corpus(shutil.copytree(CORPUS, tmp_path / "corpus"))[:5]

    def stopped_folder(utterances):
        disk_full("stage-2.model", lambda path: train_letters(path, utterances), output)
        return work_folder(output)  # the only one

    first = stopped_folder(utterances)
    assert stopped_folder([replace(utterance, speaker="someone") for utterance in utterances]) == first
    os.utime(utterances[0].path, (0, 0))
    assert stopped_folder(utterances) != first


def test_the_work_folder_keeps_no_counts_of_passes_gone_by(output):
    disk_full("output", train_letters, output)
    kinds = {path.suffix for path in work_folder(output).iterdir()}
    assert kinds == {".text", ".features", ".alignment", ".model", ".record"}
