import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from praatio import textgrid

from benchmarks.align import times_of
from cortivox import Aligner, adapt, train
from cortivox.cli.main import cli
from cortivox.engine.batch.corpus import Utterance, read_corpus
from cortivox.frontend.audio import read_samples
from cortivox.models.words.text import TextReader

RATE = 16000
CORPUS = read_corpus(Path(__file__).parents[3] / "samples" / "corpus")
SOUNDS = [read_samples(utterance.path, RATE) for utterance in CORPUS]
TEXTS = [utterance.text for utterance in CORPUS]
TALK, EDGES = np.concatenate(SOUNDS[:3]), np.cumsum([0, *map(len, SOUNDS[:3])]) / RATE
FOREIGN = "Glaciers carve deep valleys while volcanic islands sink slowly."


@pytest.fixture(scope="module")
def aligner():
    return Aligner()


def write_grid(path, **tiers):
    grid = textgrid.Textgrid(0, 99)
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 99))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
    return path


def speakers_of(result):
    return [(segment.speaker, segment.text) for segment in result.segments]


@pytest.mark.parametrize(
    "form",
    ["Ann: {}\nBob: {}\nAnn: {}", "[00:00:00] Ann: {}\r\n[00:00:02] Bob: {} [laughs]\r\n[00:00:05] Ann: {} (pause)"],
)
def test_labels_stamps_and_notes_change_no_times_and_speakers_become_tiers(aligner, form):
    plain, result = (aligner.align(TALK, text.format(*TEXTS), RATE) for text in ("{}\n{}\n{}", form))
    np.testing.assert_array_equal(times_of(result), times_of(plain))
    assert speakers_of(result) == list(zip(["Ann", "Bob", "Ann"], TEXTS, strict=False))
    assert re.findall('name = "(.*) - words"', result.format("textgrid")) == ["Ann", "Bob"]


def test_a_textgrids_intervals_are_aligned_within_their_times(aligner, tmp_path):
    ann, bob = [(*EDGES[0:2], TEXTS[0]), (*EDGES[2:4], TEXTS[2])], [(*EDGES[1:3], TEXTS[1]), (50, 52, TEXTS[0])]
    result = aligner.align(TALK, write_grid(tmp_path / "a.TextGrid", Ann=ann, Bob=bob), RATE)
    assert speakers_of(result) == list(zip(["Ann", "Bob"] * 2, [*TEXTS[:3], TEXTS[0]], strict=True))
    expected = times_of(aligner.align(TALK, " ".join(TEXTS[:3]), RATE))
    np.testing.assert_allclose(times_of(result)[: len(expected)], expected, atol=0.06)
    assert np.isnan(times_of(result)[len(expected) :]).all()


def test_a_turn_inside_another_speakers_interval_keeps_its_words(aligner, tmp_path):
    grid = write_grid(tmp_path / "a", Ann=[(0, EDGES[3], f"{TEXTS[0]} {TEXTS[2]}")], Bob=[(*EDGES[1:3], TEXTS[1])])
    starts = {segment.text: segment.start for segment in aligner.align(TALK, grid, RATE).segments}
    assert [starts[text] for text in TEXTS[:3]] == pytest.approx(EDGES[:3] + 0.2, abs=0.1)


def test_a_failed_refinement_gives_rough_words_a_warning_and_no_phones(aligner, monkeypatch):
    exact = aligner.align(SOUNDS[0], TEXTS[0], RATE)
    monkeypatch.setattr("cortivox.engine.alignment.boundaries.expected_durations", lambda *_: None)
    rough = aligner.align(SOUNDS[0], TEXTS[0], RATE)
    np.testing.assert_allclose(times_of(rough), times_of(exact), atol=0.06)
    assert not any(word.phones for word in rough.words) and "7 words have rough times" in rough.warnings[0]


@pytest.mark.parametrize("token", ["555-2679", "(555)2679", "55.52.679", "5552-679,"])
def test_digit_groups_can_be_read_digit_by_digit(token):
    assert tuple("five five five two six seven nine".split()) in TextReader().readings(token)  # noqa: SIM905
    assert TextReader().readings("10-20")[0] == ("ten", "twenty")


def test_a_grave_accent_or_a_soft_hyphen_changes_no_phones(aligner):
    clean, odd = (
        aligner.align(SOUNDS[0], text, RATE)
        for text in ("Please call me when you'd get home", "Plea\xadse call me when you`d get home")
    )
    assert [word.phones for word in odd.words] == [word.phones for word in clean.words]


def test_a_real_telephone_number_and_hurried_words_get_their_times(aligner, shared_data):
    folder = shared_data / "faults" / "text"
    number = aligner.align(folder / "number.ogg", folder / "number.txt").words[8]
    assert (number.start, number.end) == pytest.approx((4.07, 8.13), abs=0.05)
    words = aligner.align(folder / "quick.flac", folder / "quick.txt").words
    assert [word.word for word in words if word.start is None] == ["concerned."]  # the recording ends before it


@pytest.mark.slow
def test_conversation_keeps_its_words_and_foreign_sentences_get_none(aligner, shared_data):
    n_words = n_lost = 0
    for utterance in read_corpus(shared_data / "consultations"):
        sentences = re.split(r"(?<=[.?]) ", utterance.text)
        lines = [
            line
            for first in range(0, len(sentences), 20)
            for line in (" ".join(sentences[first : first + 20]), FOREIGN)
        ]
        words = aligner.align(utterance.path, "\n".join(lines), jobs=1).words
        assert all(word.start is None for word in words if word.line % 2)
        n_words += sum(word.line % 2 == 0 for word in words)
        n_lost += sum(word.start is None for word in words if word.line % 2 == 0)
    assert n_lost <= 0.01 * n_words


def test_clips_are_the_spoken_sentences_as_a_data_folder(aligner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("my talk.wav", TALK.repeat(2), 2 * RATE)
    Path("t").write_text(f"Ann: {TEXTS[0]} {FOREIGN}\nDr. Bob: {TEXTS[1]} {TEXTS[2]}")

    def align(*options):
        return CliRunner().invoke(cli, ["align", "my talk.wav", "t", "--clips", "clips", *options])

    assert align().exit_code == 0
    clips = read_corpus("clips")
    assert [(clip.speaker, clip.text) for clip in clips] == list(zip(["Ann", "Dr_Bob", "Dr_Bob"], TEXTS, strict=False))
    assert Path("clips/spk2utt").read_text().startswith(f"Ann {clips[0].id}\nDr_Bob Dr_Bob-my_talk-")
    for clip, result in zip(clips, aligner.align_many(clips), strict=True):
        assert soundfile.info(clip.path).samplerate == 2 * RATE and result.confidence > 0.9
        assert result.words[0].start < 0.3 and result.duration - result.words[-1].end < 0.3
    assert "give --overwrite" in align().stderr and align("--overwrite").exit_code == 0
    assert "is also an input" in CliRunner().invoke(cli, ["align", "clips", "--clips", "clips", "--overwrite"]).stderr


def test_training_and_adaptation_cut_long_recordings_and_take_textgrids(tmp_path, monkeypatch):
    for module in ("run", "adapt"):
        monkeypatch.setattr(f"cortivox.engine.training.{module}.MAX_SECONDS", 10)
    soundfile.write(tmp_path / "long.wav", np.concatenate(SOUNDS[3:]), RATE)
    soundfile.write(tmp_path / "grid.wav", TALK, RATE)
    (tmp_path / "long.txt").write_text("\n".join(["ANN:", *TEXTS[3:6], FOREIGN, *TEXTS[6:]]))
    write_grid(tmp_path / "grid.TextGrid", Ann=list(zip(EDGES, EDGES[1:], TEXTS, strict=False)))
    corpus = [*read_corpus(tmp_path), Utterance("other", str(tmp_path / "long.wav"), FOREIGN)]

    trained = train(corpus, tmp_path / "t.model", graphemes=True, jobs=1)
    assert trained.n_utterances == len(TEXTS) and "glaciers" not in trained.model.lexicon
    adapted = adapt(corpus, tmp_path / "a.model", jobs=1)
    assert adapted.method == "MLLR and MAP" and list(adapted.skipped) == ["other"] == list(trained.skipped)
    assert "could not be cut into sentences" in adapted.skipped["other"]
