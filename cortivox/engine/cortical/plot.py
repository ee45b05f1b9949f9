"""A picture of the CBHMM at work: the spectrogram, the words, and each layer's prediction against its belief."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import PcolorImage
from matplotlib.patches import Patch

from cortivox.engine.cortical.beliefs import SpeechBeliefs
from cortivox.engine.cortical.lettering import Lettering
from cortivox.engine.results import Word
from cortivox.errors import InputError
from cortivox.files import PathLike
from cortivox.models.cortical.results import LayerBeliefs
from cortivox.saving import saving

SUFFIXES = (".png", ".svg", ".pdf")
_KINDS = {
    "predicted": ("#e69f00", "prediction, before a step is heard"),
    "filtered": ("#0072b2", "belief, once it is heard"),
    "smoothed": ("#222222", "smoothed belief, from all steps"),
}
_MOST_LABELS = {"words": 80, "phones": 45, "states": 135}
_LEAST_BELIEF = 0.2  # a label that never reaches this is left out
_WINDOW_SECONDS, _HOP_SECONDS, _RANGE_DECIBELS = 0.02, 0.005, 70
_MARGIN_INCHES, _SPECTROGRAM_INCHES, _WORDS_INCHES = 1.2, 1.4, 0.45
_ROW_INCHES = {"words": 0.2, "phones": 0.15, "states": 0.095}


def draw_beliefs(samples: np.ndarray, sample_rate: int, beliefs: SpeechBeliefs, start: float = 0.0) -> Figure:
    """Return the figure for (n_samples,) mono samples and their beliefs. Its time axis begins at `start` seconds."""
    end = start + max(len(samples) / sample_rate, beliefs.step_seconds)
    shown = {name: _shown_columns(getattr(beliefs, name), most) for name, most in _MOST_LABELS.items()}
    heights = [_WORDS_INCHES, _SPECTROGRAM_INCHES, *(max(_ROW_INCHES[name] * len(shown[name]), 0.5) for name in shown)]
    width = float(np.clip(5 + 2.7 * (end - start), 10, 60))
    figure = Figure(figsize=(width, sum(heights) + _MARGIN_INCHES), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    labels = [str(getattr(beliefs, name).labels[column]) for name, columns in shown.items() for column in columns]
    lettering = Lettering([*labels, *(word.word for word in beliefs.heard)])
    _draw_words(panels[0], beliefs.heard, start, lettering)
    _draw_spectrogram(panels[1], samples, sample_rate, start)
    for panel, (name, columns) in zip(panels[2:], shown.items(), strict=True):
        _draw_layer(panel, getattr(beliefs, name), columns, start, beliefs.step_seconds, lettering)
        panel.tick_params(axis="y", length=0, labelsize=min(9, 66 * _ROW_INCHES[name]))
        panel.set_ylabel(name)
    boundaries = {start + time for word in beliefs.heard for time in (word.start, word.end) if time is not None}
    for panel in panels[1:]:
        panel.vlines(sorted(boundaries), 0, 1, transform=panel.get_xaxis_transform(), colors="0.55", linewidth=0.6)
    panels[-1].set(xlim=(start, end), xlabel="seconds")
    figure.align_ylabels()
    keys = [Patch(color=colour, label=meaning) for colour, meaning in _KINDS.values()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=9)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure, whole or not at all, in the format that the path's suffix names."""
    suffix, picture = Path(path).suffix.lower(), io.BytesIO()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: expected a name that ends in {', '.join(SUFFIXES)}")
    figure.savefig(picture, format=suffix[1:], dpi=100)  # in memory, so that no writer meets a full disk halfway
    with saving(path) as file:
        file.write(picture.getvalue())


def _shown_columns(layer: LayerBeliefs, most: int) -> np.ndarray:
    """Choose the labels that were most believed, in the order in which they come up."""
    if not len(layer.smoothed):
        return np.arange(1)
    strength = np.maximum(layer.filtered, layer.smoothed)
    peaks = strength.max(axis=0)
    rank = np.minimum(layer.smoothed.sum(axis=0), 1) + peaks
    n_shown = np.clip((peaks >= _LEAST_BELIEF).sum(), 1, most)
    chosen = np.argsort(-rank, kind="stable")[:n_shown]

    was_right = layer.smoothed.max(axis=0) > 0.5  # such a label comes up where it was said, not where it was guessed
    strength[:, was_right] = layer.smoothed[:, was_right]
    onsets = (strength >= 0.5 * strength.max(axis=0)).argmax(axis=0)
    families = np.unique([str(layer.labels[column]).rsplit(".", 1)[0] for column in chosen], return_inverse=True)[1]
    firsts = [onsets[chosen[families == family]].min() for family in families]  # the states of a phone stay together
    return chosen[np.lexsort((chosen, families, firsts))]


def _draw_words(panel: Any, words: Sequence[Word], start: float, lettering: Lettering) -> None:
    for word in words:
        if word.start is not None and word.end is not None:
            panel.axvspan(start + word.start, start + word.end, facecolor="#dcebf5", edgecolor="white", linewidth=2)
            middle = start + (word.start + word.end) / 2
            text = panel.text(middle, 0.5, lettering.label(word.word), ha="center", va="center", **lettering.style)
            text.set_in_layout(False)
    if not words:
        panel.text(0.5, 0.5, "no words recognised", ha="center", va="center", transform=panel.transAxes, color="0.4")
    panel.set_axis_off()


def _draw_spectrogram(panel: Any, samples: np.ndarray, sample_rate: int, start: float) -> None:
    size, hop = round(_WINDOW_SECONDS * sample_rate), round(_HOP_SECONDS * sample_rate)
    emphasised = np.pad(np.diff(samples, prepend=0), size // 2 + 1)
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, size)[::hop]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(size))) + 1e-6)
    top = max(decibels.max(), _RANGE_DECIBELS - 120)
    extent = (start, start + len(frames) * hop / sample_rate, 0, sample_rate / 2000)
    greys = colormaps["Greys"](1 + (decibels.T[::-1] - top) / _RANGE_DECIBELS, bytes=True)
    _show(panel, greys, extent)
    panel.set_ylabel("kHz")


def _draw_layer(
    panel: Any, layer: LayerBeliefs, columns: np.ndarray, start: float, step: float, lettering: Lettering
) -> None:
    """Give each label a row of three stripes, whose colour deepens with the probability."""
    stripes = np.ones((len(columns), 2 * len(_KINDS) + 1, max(len(layer.filtered), 1), 3), np.float32)
    for index, (kind, (colour, _)) in enumerate(_KINDS.items()):
        shade = np.clip(getattr(layer, kind)[:, columns].T, 0, 1)[:, None, :, None]
        stripes[:, 2 * index : 2 * index + 2, : shade.shape[2]] -= shade * (1 - np.array(to_rgb(colour)))
    extent = (start, start + stripes.shape[2] * step, len(columns), 0)
    _show(panel, np.rint(255 * stripes).astype(np.uint8).reshape(-1, *stripes.shape[2:]), extent)
    names = [lettering.label(str(layer.labels[column])) for column in columns]
    panel.set_yticks(np.arange(len(columns)) + 0.45, names, **lettering.style)
    panel.hlines(np.arange(1, len(columns)) - 0.07, *extent[:2], colors="0.92", linewidth=0.5)


def _show(panel: Any, colours: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    """Stretch a picture of bytes over a panel, as `imshow` would with a gigabyte of floats for a long plot."""
    (left, right, bottom, top), (height, width) = extent, colours.shape[:2]
    edges = np.linspace(left, right, width + 1), np.linspace(top, bottom, height + 1)
    panel.add_image(PcolorImage(panel, *edges, colours, extent=extent))
    panel.set_ylim(bottom, top)
