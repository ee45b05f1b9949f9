import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cortivox.frontend.audio import read_samples
from cortivox.frontend.segmenter import Segmenter

RATE = 16000
SAMPLE = read_samples(Path(__file__).parents[2] / "samples" / "sample.flac", RATE)
LOUD = np.flatnonzero(np.abs(SAMPLE) > 0.02)
SPEECH = SAMPLE[LOUD[0] : LOUD[-1]]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(n_samples, slope=1):
    spectrum = np.fft.rfft(np.random.default_rng(slope).normal(size=n_samples))
    samples = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** (slope / 2), n_samples)
    return (samples / samples.std()).astype(np.float32)


def spans(signal, live=False, cuts=()):
    """Return each utterance's first and last sample, having checked that its pieces are the signal's own samples."""
    segmenter, found, start, position = Segmenter(RATE, live), [], None, 0
    pieces = [piece for chunk in np.split(signal, cuts) for piece in segmenter.feed(chunk)] + segmenter.finish()
    for piece in pieces:
        assert piece.start_sample >= position if start is None else piece.start_sample == position
        assert live or piece.final
        start = piece.start_sample if start is None else start
        position = piece.start_sample + len(piece.samples)
        np.testing.assert_array_equal(piece.samples, signal[piece.start_sample : position])
        if piece.final:
            found.append((start, position))
            start = None
    assert start is None
    return found


TIME = np.arange(10 * RATE) / RATE


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "signal",
    [silence(0), silence(0.3), silence(3), silence(3) + 0.25, *(0.1 * noise(60 * RATE, slope) for slope in range(3))]
    + [np.sin(2 * np.pi * hertz * TIME + 1).astype(np.float32) for hertz in (50, 440, 1234.5, 7000)],
)
def test_steady_sound_is_not_speech(signal, live):
    assert spans(signal, live) == []


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("noise_level", [0, 0.01, 0.3])
def test_speech_is_kept_with_a_margin_and_long_pauses_are_dropped(noise_level, live):
    signal = np.concatenate([silence(5), SPEECH, silence(5), SPEECH, silence(5)])
    found = spans(signal + noise_level * SPEECH.std() * noise(len(signal)), live)
    expected = np.array([(5 * RATE, 5 * RATE + len(SPEECH)), (10 * RATE + len(SPEECH), 10 * RATE + 2 * len(SPEECH))])
    margins = (np.array(found) - expected) * [-1, 1] / RATE
    assert (margins > 0.1).all() and (margins < 0.45).all()


def test_level_and_offset_do_not_matter():
    signal = np.concatenate([silence(2), SAMPLE, silence(2), SAMPLE]) + 1e-3 * noise(4 * RATE + 2 * len(SAMPLE))
    assert spans(signal / 4096) == spans(signal * 4) == spans(signal + 0.3) == spans(signal) != []


def test_a_quiet_speaker_after_a_loud_one_is_kept():
    signal = np.concatenate([SPEECH, silence(1.5), SPEECH / 100])
    assert spans(signal)[-1][0] <= len(signal) - len(SPEECH) and spans(signal)[-1][1] == len(signal)


@pytest.mark.parametrize("pause", [0, 3])
def test_speech_cut_anywhere_is_kept_from_its_first_sample(pause):
    cuts = np.random.default_rng(0).integers((0, RATE // 5), (len(SPEECH) - RATE // 5, 2 * RATE), (200, 2))
    ending_on_an_onset, without_a_lull = [(0, 11134), (434, 7799)], [(486, 11089), (490, 9550)]
    for first, length in [*ending_on_an_onset, *without_a_lull, *cuts]:
        excerpt = SPEECH[first : first + length]
        ((start, stop),) = spans(np.concatenate([excerpt, silence(pause)]))
        excerpt = excerpt[: -RATE // 10 if pause else None]  # before silence, a shorter stub of a word is a click
        assert start == 0 and np.sum(excerpt[:stop] ** 2) > 0.99 * np.sum(excerpt**2), (first, length)


def test_real_trimmed_digits_are_all_kept(shared_data):
    for path in (shared_data / "fsdd" / "test" / "audio").iterdir():
        signal = read_samples(path, RATE)
        ((start, stop),) = spans(signal)
        assert np.sum(signal[start:stop] ** 2) > 0.99 * np.sum(signal**2), path.name


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_chunk_sizes_do_not_matter(seed, live):
    random = np.random.default_rng(seed)
    pauses = random.choice([0.0, 0.0, 0.1, 0.3, 0.6, 1.0, 1.4], 12) * random.choice([0.2, 1])
    signal = np.concatenate([part for pause in pauses for part in (silence(pause), SPEECH)])
    cuts = np.sort(random.integers(0, len(signal), 300))
    assert spans(signal, live, cuts) == spans(signal, live)


@pytest.mark.parametrize("pauses", [(0.6, 1.4, 0.3), (0.0,) * 6 + (0.3,), (0.0,) * 9])
def test_no_live_utterance_ends_before_the_patience_runs_out(pauses):
    rustle = 2e-3 * noise(2 * RATE) * np.resize(np.repeat([1, 0.2], RATE // 5), 2 * RATE)
    signal = np.concatenate([*(part for pause in pauses for part in (SPEECH, silence(pause))), SPEECH, rustle])
    segmenter, promised, n_ends = Segmenter(RATE, live=True), 0, 0
    for first in range(0, len(signal), 400):
        promised = max(promised, first + segmenter.patience)
        if any(piece.final for piece in segmenter.feed(signal[first : first + 400])):
            assert first + 400 >= promised
            n_ends += 1
    assert n_ends > 1


def test_a_file_is_not_cut_at_a_short_pause_but_a_stream_is():
    signal = np.concatenate([SPEECH, silence(0.8), SPEECH])
    assert (len(spans(signal)), len(spans(signal, live=True))) == (1, 2)


def test_long_speech_is_cut_in_its_pauses_and_nothing_is_lost():
    sentence = np.concatenate([SPEECH, silence(0.3)])
    signal = np.tile(sentence, 30)[: -len(silence(0.3))]
    found = spans(signal + 1e-3 * noise(len(signal)))
    assert found[0][0] == 0 and found[-1][1] == len(signal)
    for (start, stop), (following, _) in pairwise(found):
        assert 20 <= (stop - start) / RATE <= 30 and stop % len(sentence) > len(SPEECH)
        assert not signal[stop:following].any()


def test_live_pieces_flow_during_speech_and_end_soon_after_it():
    signal, segmenter, buffer = np.concatenate([silence(2), SPEECH, silence(2)]), Segmenter(RATE, True), silence(0.01)
    arrivals = []
    for first in range(0, len(signal) - 160, 160):
        buffer[:] = signal[first : first + 160]  # as a sound card's callback does
        arrivals += [((first + 160) / RATE, piece) for piece in segmenter.feed(buffer)]
    assert arrivals[0][0] < 2.2 and 0.45 < arrivals[-1][0] - 2 - len(SPEECH) / RATE < 0.7
    heard = np.concatenate([piece.samples for _, piece in arrivals])
    np.testing.assert_array_equal(heard, signal[arrivals[0][1].start_sample :][: len(heard)])


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("block", [SPEECH, silence(4)], ids=["speech", "silence"])
def test_memory_is_bounded(block, live):
    segmenter = Segmenter(RATE, live)
    segmenter.feed(block)
    tracemalloc.start()
    longest = max((len(piece.samples) for _ in range(150) for piece in segmenter.feed(block)), default=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert longest <= 30 * RATE and peak < 10e6
