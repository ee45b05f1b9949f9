"""Recordings for the tests, made from the samples: containers with time stamps, tracks, and calls."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

RATE = 16000
CORPUS = Path(__file__).parents[2] / "samples" / "corpus"


def sentence(number):
    return soundfile.read(CORPUS / f"{number:02}.flac", dtype="float32")[0]


def words_of(number):
    return (CORPUS / f"{number:02}.txt").read_text().strip(".?\n").lower()


def placed(seconds, *sentences):
    """Return a signal with sentences, each given as its start and its number."""
    signal = np.zeros(round(seconds * RATE), np.float32)
    for start, number in sentences:
        signal[round(start * RATE) :][: len(sentence(number))] += sentence(number)
    return signal


def delayed(signal, seconds):
    return np.pad(signal, (round(seconds * RATE), 0))[: len(signal)]


def side_by_side(*channels, noise=1e-4):
    frames = np.stack(channels, axis=1)
    return (frames + noise * np.random.default_rng(0).normal(size=frames.shape)).astype(np.float32)


def write_media(path, *tracks, codec="aac", layout="mono", rate=48000, video_seconds=0, default=None, stamp=None):
    """Write tracks at 16 kHz into a container. `stamp` gives a packet's new time, or None to lose the packet."""
    with av.open(str(path), "w", options={"strict": "experimental"}) as container:
        packets = _picture(container, video_seconds) if video_seconds else []
        for number, samples in enumerate(tracks):
            track = container.add_stream(codec, rate=rate, layout=layout, options={"strict": "experimental"})
            if number == default:
                track.disposition = av.stream.Disposition.default
            packets.append(_encoded(track, soxr.resample(samples, RATE, rate), layout, stamp))
        container.mux(sorted((packet for own in packets for packet in own), key=lambda p: p.dts * p.time_base))
    return path


def _encoded(track, samples, layout, stamp):
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=layout)
    frame.sample_rate, frame.time_base, frame.pts = track.rate, Fraction(1, track.rate), 0
    for packet in track.encode(frame) + track.encode(None):
        seconds = float(packet.pts * packet.time_base)
        if (seconds := stamp(seconds) if stamp else seconds) is not None:
            packet.pts = packet.dts = round(seconds / packet.time_base)
            yield packet


def _picture(container, seconds):
    track = container.add_stream("libvpx" if container.format.name == "webm" else "mpeg2video", rate=25)
    track.width = track.height = 16

    def packets():
        for number in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = number
            yield from track.encode(frame)
        yield from track.encode(None)

    return [packets()]


def start_of(part, signal):
    """Return the seconds at which a signal holds a part, which it must."""
    size = len(signal) + len(part)
    products = np.fft.irfft(np.fft.rfft(signal, size) * np.fft.rfft(part, size).conj())
    assert products.max() > 0.6 * part @ part
    return products.argmax() / RATE
