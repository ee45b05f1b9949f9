"""Mixing channels down to one, so that none cancels the others."""

from typing import NamedTuple

import numpy as np

from cortivox.kernels.jit import kernel, step

_RECENT_DECAY, _LASTING_DECAY = 0.2, 0.995  # for each window: memories of about one and 200 of them
_PLAINLY_OPPOSED, _OPPOSED = -0.99, -0.7  # correlations
_AGREEING = 0.5
_NEARLY_DEAD = 0.1  # of the loudest channel's energy
_TINY = 1e-60


class Mix(NamedTuple):
    """The settings and the carried state of one signal."""

    shares: np.ndarray  # (n_channels,) float32: how much of each channel goes in
    gains: np.ndarray  # (n_channels,) float32: the shares, with the signs of the latest window
    recent: np.ndarray  # (n_channels, n_channels) float64: fading sums of products in the band of speech
    lasting: np.ndarray  # the same, fading slowly
    band: np.ndarray  # (n_channels, n_points) float32: room for one window


@kernel
def mix_down(mix: Mix, channels: np.ndarray, window: int, stride: int, mixed: np.ndarray) -> None:
    """Add up the start of (n_channels, n_samples), turning over, window by window, any that opposes the others."""
    for first in range(0, len(mixed), window):
        out = mixed[first : first + window]
        for channel in range(len(channels)):
            _band_pass(channels[channel, first : first + len(out)], stride, mix.band[channel])
        _correlate(mix, len(out) // stride)
        leader = _leader(mix)
        out[:] = 0
        for channel in range(len(channels)):
            part = channels[channel, first : first + len(out)]
            gain = -mix.shares[channel] if _is_opposed(mix, leader, channel) else mix.shares[channel]
            earlier = gain if mix.gains[channel] == 0 else mix.gains[channel]
            mix.gains[channel] = gain
            if gain == earlier:
                for frame in range(len(out)):
                    out[frame] += gain * part[frame]
            else:  # a sudden turn would click
                for frame in range(len(out)):
                    out[frame] += (earlier + (gain - earlier) * min(8 * frame / window, 1)) * part[frame]


@step
def _band_pass(samples: np.ndarray, stride: int, band: np.ndarray) -> None:
    """Write second differences of sums of `stride` samples, which hold neither hum nor hiss."""
    earlier = earliest = np.float32(0)
    for point in range(len(samples) // stride):
        total = np.float32(0)
        for frame in range(np.uint64(point * stride), np.uint64((point + 1) * stride)):
            total += samples[frame]
        band[point] = total - 2 * earlier + earliest if point > 1 else 0
        earlier, earliest = total, earlier


@step
def _correlate(mix: Mix, n_points: int) -> None:
    for one in range(len(mix.shares)):
        for other in range(one + 1):
            product = _TINY
            for point in range(n_points):
                product += np.float64(mix.band[one, point]) * mix.band[other, point]
            mix.recent[one, other] = mix.recent[other, one] = _RECENT_DECAY * mix.recent[one, other] + product
            mix.lasting[one, other] = mix.lasting[other, one] = _LASTING_DECAY * mix.lasting[one, other] + product


@step
def _leader(mix: Mix) -> int:
    """Return the first channel that is not nearly dead; the loudest could change from window to window."""
    loudest, leader = 0.0, 0
    for channel in range(len(mix.shares)):
        loudest = max(loudest, mix.lasting[channel, channel] * mix.shares[channel] ** 2)
    for channel in range(len(mix.shares) - 1, -1, -1):
        if mix.lasting[channel, channel] * mix.shares[channel] ** 2 >= _NEARLY_DEAD * loudest:
            leader = channel
    return leader


@step
def _is_opposed(mix: Mix, leader: int, channel: int) -> bool:
    recent, lasting = _correlation(mix.recent, leader, channel), _correlation(mix.lasting, leader, channel)
    limit = _OPPOSED if mix.gains[channel] < 0 else _PLAINLY_OPPOSED
    return recent < limit or (lasting < _OPPOSED and recent < _AGREEING)


@step
def _correlation(products: np.ndarray, one: int, other: int) -> float:
    return products[one, other] / np.sqrt(products[one, one] * products[other, other])
