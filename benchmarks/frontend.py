"""Cepstra and Gaussian scores beside python_speech_features, Kaldi's front end and PocketSphinx."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile

from benchmarks.contests import Contest, Peer, is_installed
from cortivox import mfcc
from cortivox.frontend.deltas import DeltaStream
from cortivox.kernels.gaussians.codebook import TOP
from cortivox.kernels.simd.vectors import aligned_zeros, padded
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.builtin import builtin_acoustic_path
from cortivox.models.formats.sphinx_mdef import build_phones, read_definition

RATE = 16000
ROWS_AT_ONCE = 64
FRAMES_A_SECOND = 100
SAMPLE = Path(__file__).parents[1] / "samples" / "sample.flac"
# For a frame: the window, a real FFT of 512 points, its powers, two filters over each bin, and the cosine transform.
MFCC_OPERATIONS = 3 * 400 + 2.5 * 512 * 9 + 3 * 257 + 4 * 257 + 2 * 26 * 13
_SCORE_UNIT = 1024 * np.log(1.0001)


def kaldi_mfcc(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return kaldi-native-fbank's cepstra, without dither."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, sample_rate
    extractor = kaldi_native_fbank.OnlineMfcc(options)
    extractor.accept_waveform(sample_rate, samples.astype(np.float32))
    extractor.input_finished()
    return np.array([extractor.get_frame(frame) for frame in range(extractor.num_frames_ready)])


def all_senones_decoder(**options: Any) -> Any:
    """Return a PocketSphinx that scores every senone and has next to nothing to search."""
    from pocketsphinx import Decoder

    decoder = Decoder(lm=None, compallsen=True, bestpath=False, loglevel="FATAL", **options)
    decoder.add_jsgf_string("word", "#JSGF V1.0; grammar word; public <word> = a;")
    decoder.activate_search("word")
    return decoder


def decode(decoder: Any, samples: np.ndarray) -> None:
    """Give PocketSphinx one utterance of int16 samples."""
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()


def sphinx_features(model: AcousticModel, samples: np.ndarray) -> np.ndarray:
    """Return the features that PocketSphinx scores: no gain, no dither and no adaptation."""
    cepstra = mfcc(samples, RATE, "sphinx")
    return DeltaStream(model.features).feed(cepstra - cepstra[cepstra[:, 0] >= 0].mean(axis=0), final=True)


def senone_disagreement(model: AcousticModel, samples: np.ndarray) -> float:
    """Return the mean distance in nats from PocketSphinx's integer scores, over senones within 20 of the best."""
    with tempfile.TemporaryDirectory() as folder:
        decode(all_senones_decoder(senlogdir=folder), samples)
        logged = next(Path(folder).iterdir()).read_bytes().partition(b"endhdr\n")[2][4:]
    _, file_order, _ = build_phones(read_definition(builtin_acoustic_path() / "mdef"), model.phones.transitions)
    theirs = -_SCORE_UNIT * np.frombuffer(logged, np.int16).reshape(-1, 1 + len(file_order))[:, 1:][:, file_order]
    ours = model.codebook.score(sphinx_features(model, samples))[: len(theirs)]
    ours, theirs = (scores - scores.max(axis=1, keepdims=True) for scores in (ours, theirs))
    return float(np.abs(ours - theirs)[ours > -20].mean())


def _speech(seconds: int) -> np.ndarray:
    """Return the project's sample, repeated to this length."""
    return np.resize(soundfile.read(SAMPLE, dtype="int16")[0], seconds * RATE)


def mfcc_contests(seconds: int) -> Iterator[Contest]:
    """Yield a contest for each preset that has an original."""

    def cepstra(function: Any, *arguments: Any) -> tuple[np.ndarray]:
        return (function(samples, RATE, *arguments),)

    samples = _speech(seconds)
    for preset, module in (("python_speech_features",) * 2, ("kaldi", "kaldi_native_fbank")):
        peers = []
        if is_installed(module):
            original = kaldi_mfcc if preset == "kaldi" else __import__(module).mfcc
            peers.append(Peer(module, partial(cepstra, original), tolerance=0.02))
        job, ours = f"mfcc, {preset}, by seconds", partial(cepstra, mfcc, preset)
        yield Contest(job, seconds, seconds * FRAMES_A_SECOND, ours, peers, MFCC_OPERATIONS, bits=32)


def scorer_contests(seconds: int) -> Iterator[Contest]:
    """Yield the way from samples to the scores of all senones, by equation 3.3."""
    model, samples = load_model("en-us-gaussian"), _speech(seconds)
    if (distance := senone_disagreement(model, samples[: 2 * RATE])) > 0.5:
        raise click.ClickException(f"the senone scores are {distance:.3g} nats away from PocketSphinx's")
    codebook, decoder = model.codebook, all_senones_decoder()
    block = aligned_zeros((ROWS_AT_ONCE, padded(codebook.n_senones)))

    def score() -> tuple[()]:
        features = sphinx_features(model, samples)
        for start in range(0, len(features), ROWS_AT_ONCE):
            codebook.fill(features[start : start + ROWS_AT_ONCE], block[: len(features) - start])
        return ()

    peer = Peer("PocketSphinx", lambda: decode(decoder, samples) or ())
    operations = MFCC_OPERATIONS + 4 * codebook.means.size + 2 * TOP * codebook.weights[..., 0].size
    job = f"{codebook.n_senones:,} senones (eq. 3.3), by seconds"
    yield Contest(job, seconds, seconds * FRAMES_A_SECOND, score, [peer], operations, bits=32)
