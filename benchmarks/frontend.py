"""Cepstra and Gaussian scores beside python_speech_features, Kaldi's front end and PocketSphinx."""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile

from benchmarks.measure import Timing, data_folder, machine, print_table, race
from cortivox import mfcc
from cortivox.engine.scoring.speaker import adapter_for
from cortivox.frontend.deltas import DeltaStream
from cortivox.kernels.simd.vectors import aligned_zeros, padded
from cortivox.models.acoustic.model import AcousticModel, load_model
from cortivox.models.builtin import builtin_acoustic_path
from cortivox.models.formats.sphinx_mdef import build_phones, read_definition

RATE = 16000
ROWS_AT_ONCE = 64
MFCC_SECONDS = (1, 10, 60)  # fixed costs show in a short call, and the cost of memory in a long one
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
    samples = np.zeros(0, np.int16)
    for path in sorted((data_folder("librispeech-dev-clean") / "audio").iterdir()):
        if len(samples) < seconds * RATE:
            samples = np.append(samples, soundfile.read(path, dtype="int16")[0])
    return samples[: seconds * RATE]


def _cepstrum_rows(samples: np.ndarray) -> list[list[Any]]:
    import python_speech_features

    peers = {"python_speech_features": python_speech_features.mfcc, "kaldi": kaldi_mfcc}
    rows = []
    for preset, peer in peers.items():
        distance = float(np.abs(mfcc(samples, RATE, preset) - peer(samples, RATE)).max())
        if distance > 0.02:
            raise click.ClickException(f"the preset {preset} is {distance:.3g} away from its original")
        times = race({"ours": lambda: mfcc(samples, RATE, preset), "peer": lambda: peer(samples, RATE)})  # noqa: B023
        rows.append(_row(f"mfcc of {len(samples) / RATE:g} s, {preset}", times, samples, distance))
    return rows


def _senone_row(model: AcousticModel, samples: np.ndarray) -> list[Any]:
    if (distance := senone_disagreement(model, samples)) > 0.5:
        raise click.ClickException(f"the senone scores are {distance:.3g} nats away from PocketSphinx's")
    decoder, block = all_senones_decoder(), aligned_zeros((ROWS_AT_ONCE, padded(model.codebook.n_senones)))

    def score() -> None:
        features = sphinx_features(model, samples)
        for start in range(0, len(features), ROWS_AT_ONCE):
            model.codebook.fill(features[start : start + ROWS_AT_ONCE], block[: len(features) - start])

    times = race({"ours": score, "peer": lambda: decode(decoder, samples)})
    return _row("samples to all senones, PocketSphinx compallsen", times, samples, distance)


def _row(name: str, times: dict[str, Timing], samples: np.ndarray, distance: float | None) -> list[Any]:
    ours, peer = (times[side].median * 1e6 * 160 / len(samples) if side in times else None for side in ("ours", "peer"))
    return [name, ours, peer, peer and ours and peer / ours, distance]


@click.command()
@click.option("--seconds", type=click.FloatRange(1, 60), default=10.0, show_default=True, help="Speech to score.")
def command(seconds: float) -> None:
    """Time the front end and the Gaussian scorer, after checking that they agree with their peers."""
    speech = _speech(max(MFCC_SECONDS))
    samples = speech[: int(seconds * RATE)]
    model, floats = load_model("en-us-gaussian"), samples / np.float32(32768)
    adapting = race({"ours": lambda: adapter_for(model).fit(floats).features(floats)})
    rows = [row for length in MFCC_SECONDS for row in _cepstrum_rows(speech[: length * RATE])]
    rows += [_senone_row(model, samples), _row("adapted features", adapting, samples, None)]
    print_table(f"Front end and scorer: {machine()}", ["job, peer", "µs/frame", "peer", "times", "difference"], rows)
