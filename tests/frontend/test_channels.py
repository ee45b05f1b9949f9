"""What is decoded of several channels, judged by the signals that went into them."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from cortivox.frontend.audio import Recording, read_samples
from cortivox.frontend.channels import channel_utterances
from tests.frontend.media import RATE, delayed, placed, sentence, side_by_side, write_media

ANN = placed(12, (0.3, 1), (5, 2), (9, 3))
BOB = placed(12, (1.5, 4), (7.2, 5))
TALK = placed(12, (0.3, 1), (3, 2), (6, 4), (9, 3))
TIME = np.arange(len(TALK), dtype=np.float32) / RATE


def decoded(audio):
    """Return the signal that reaches the decoder for each channel."""
    recording, signals = Recording(audio, RATE, RATE, keeps_channels=True), {}
    pieces = list(channel_utterances(recording, RATE))
    for channel, (first, samples, _) in pieces:
        signals.setdefault(channel, np.zeros(round(recording.duration * RATE)))[first:][: len(samples)] += samples
    return signals


def purity(signal, wanted):
    """Return the decibels by which a signal is the wanted one, at any gain."""
    signal, wanted = signal[: len(wanted)], wanted[: len(signal)]
    explained = (signal @ wanted) ** 2 / (wanted @ wanted)
    return 10 * np.log10(explained / max(signal @ signal - explained, 1e-12))


def in_a_room(signal, seed):
    echoes = np.random.default_rng(seed).normal(size=5000) * np.logspace(0, -3, 5000) / 27
    echoes[0] = 0.7
    return fftconvolve(signal, echoes)[: len(signal)]


CALLS = {
    "overlap": (ANN, BOB),
    "quiet side": (ANN, BOB / 56),
    "leaks": (ANN + delayed(BOB, 0.004) / 6, BOB + delayed(ANN, 0.004) / 6),
    "leaks and a quiet line": (ANN + BOB / 10, (BOB + ANN / 10) / 56),
    "a leak louder than the quiet side": (ANN, BOB / 56 + ANN / 18),
    "echo": (ANN + delayed(BOB, 0.2) / 10, BOB),
    "room": (ANN + in_a_room(BOB, 0) / 10, BOB + in_a_room(ANN, 1) / 10),
}


@pytest.mark.parametrize("kind", CALLS)
def test_each_side_of_a_call_has_its_own_talker_alone(kind):
    signals = decoded(side_by_side(*CALLS[kind], noise=2e-5))
    assert signals.keys() == {1, 2}
    for signal, talker in (signals[1], ANN), (signals[2], BOB):
        assert purity(signal, talker) > 21
        is_far = fftconvolve(np.abs(talker), np.ones(RATE), "same") < 1e-3
        assert np.abs(signal[is_far]).max() < 0.01 * np.abs(signal).max()


def test_two_who_never_stop_talking_are_told_apart():
    ann, bob = (
        np.concatenate([sentence(n)[2000:-2000] for n in numbers])[:90000] for numbers in ((1, 2, 3), (4, 5, 6))
    )
    assert purity(decoded(side_by_side(ann, bob))[2], bob) > 20


def test_three_talkers_and_a_dead_channel():
    talkers = [ANN, 0 * ANN, BOB, placed(12, (4, 6))]
    signals = decoded(side_by_side(*talkers))
    assert signals.keys() == {1, 3, 4} and all(purity(signals[at], talkers[at - 1]) > 30 for at in signals)


@pytest.mark.parametrize("leak", [0, 0.1])
def test_a_talker_who_has_the_floor_for_long_keeps_the_channel(leak):
    ann, bob = placed(100, *((start, 2) for start in range(45, 97, 4))), placed(100, *((s, 4) for s in range(0, 40, 4)))
    signals = decoded(side_by_side(ann + leak * bob, bob + leak * ann))
    assert purity(signals[1], ann) > 20 and purity(signals[2], bob) > 20


KNOCK = np.where(np.abs(TIME - 2.7) < 0.15, np.random.default_rng(1).normal(0, 0.3, len(TIME)), 0)
STEREO = {
    "twice the same": (TALK, TALK),
    "panned": (TALK, TALK / 10),
    "spaced microphones": (TALK, delayed(TALK, 0.003)),
    "late": (TALK, delayed(TALK, 0.15) / 3),
    "room": (in_a_room(TALK, 0), in_a_room(TALK, 1)),
    "two talkers, a little apart": (0.7 * ANN + 0.3 * BOB, 0.3 * ANN + 0.7 * BOB),
    "knocks": (TALK + KNOCK, TALK + np.roll(KNOCK, 3 * RATE)),
}


@pytest.mark.parametrize("kind", STEREO)
def test_ordinary_stereo_is_decoded_once_as_its_mix(kind):
    frames = side_by_side(*STEREO[kind])
    (signal,) = decoded(frames).values()
    assert purity(signal, frames.mean(axis=1)) > 30


def test_an_announcement_to_both_sides_is_decoded_once():
    both = placed(52, (42, 7))
    ann, bob = (
        np.concatenate([np.tile(one, 3), placed(16, (start, n))]) for one, start, n in ((ANN, 0, 8), (BOB, 11, 9))
    )
    signals = decoded(side_by_side(ann + both, bob + both))
    assert purity(signals[1], ann + both) > 20 and purity(signals[2], bob) > 20


@pytest.mark.parametrize("channel", ["auto", "mix"])
def test_inverted_speech_does_not_cancel(channel):
    later_inverted = side_by_side(TALK, np.where(TIME < 5.9, TALK, -TALK))
    assert purity(read_samples(later_inverted, RATE, RATE, channel=channel), TALK) > 30
    hum = 0.3 * np.sin(2 * np.pi * 50 * TIME)
    (signal,) = decoded(side_by_side(TALK + hum, hum - TALK)).values()
    assert signal @ TALK > 0.95 * TALK @ TALK


@pytest.mark.parametrize("kind", ["mkv ac3", "mp4 aac", "opus libopus", "flac", "wav"])
def test_surround_sound_keeps_its_dialogue(tmp_path, kind):
    notes = [
        np.sin(2 * np.pi * hz * 1.12 ** (TIME * 3 % 5 // 1) * TIME) * (TIME * 3 % 1) / 3 for hz in (300, 410, 520, 630)
    ]
    frames = side_by_side(*notes[:2], TALK, np.sin(2 * np.pi * 45 * TIME) / 9, *notes[2:], noise=0)[: 6 * RATE]
    path = tmp_path / f"film.{kind.split()[0]}"
    if " " in kind:
        write_media(path, frames, codec=kind.split()[1], layout="5.1")
    else:
        soundfile.write(path, frames, RATE)
    (signal,) = decoded(path).values()
    lag = fftconvolve(signal, TALK[: len(signal)][::-1]).argmax() - len(signal) + 1
    assert purity(signal[lag:], TALK[: 6 * RATE]) > 12


@pytest.mark.parametrize("n_frames", [1, 300, 3000])
def test_the_shortest_and_emptiest_stereo_is_no_trouble(n_frames):
    assert decoded(np.zeros((n_frames, 2))) == {}
    assert len(decoded(side_by_side(TALK, TALK)[9000:][:n_frames])) <= 1
