"""Sphinx's feat.params: the front end that a model was trained with."""

import logging
import re
from pathlib import Path
from typing import Any

from cortivox.errors import ModelError
from cortivox.files import read_text
from cortivox.frontend.settings import FeatureSettings

_SWITCH = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}.__getitem__
_MEAN_REMOVAL = {"batch": True, "current": True, "live": True, "prior": True, "none": False}.__getitem__
_LONG_DELTAS = {"1s_c_d_dd": False, "s2_4x": True}.__getitem__


def _whole(text: str) -> int:
    return int(float(text))


# Sphinx's name: our setting, how to read it, and Sphinx's default
_PARAMETERS: dict[str, tuple[str, Any, str]] = {
    "samprate": ("sample_rate", _whole, "16000"),
    "frate": ("frame_rate", _whole, "100"),
    "wlen": ("window_seconds", float, "0.025625"),
    "nfft": ("min_fft", _whole, "0"),
    "alpha": ("emphasis", float, "0.97"),
    "remove_dc": ("remove_dc", _SWITCH, "no"),
    "nfilt": ("n_filters", _whole, "40"),
    "lowerf": ("low_hz", float, "133.33334"),
    "upperf": ("high_hz", float, "6855.4976"),
    "round_filters": ("round_filters", _SWITCH, "yes"),
    "unit_area": ("unit_area", _SWITCH, "yes"),
    "remove_noise": ("remove_noise", _SWITCH, "no"),
    "transform": ("transform", str, "legacy"),
    "ncep": ("n_cepstra", _whole, "13"),
    "lifter": ("lifter", _whole, "0"),
    "cmn": ("subtract_mean", _MEAN_REMOVAL, "live"),
    "varnorm": ("normalise_variance", _SWITCH, "no"),
    "feat": ("long_deltas", _LONG_DELTAS, "1s_c_d_dd"),
}
_UNSUPPORTED = ("agc", "doublebw", "logspec", "smoothspec")

_log = logging.getLogger(__name__)


def read_feature_parameters(path: Path) -> tuple[FeatureSettings, list[list[int]]]:
    """Return the settings, and the feature columns of each stream. Without the file, Sphinx's defaults hold."""
    if not path.exists():
        _log.warning("%s is missing; Sphinx's default front end is used, which may not be the model's.", path)
    words = re.sub(r"#.*", "", read_text(path) if path.exists() else "").lower().split()
    if (path.exists() and not words) or len(words) % 2 or not all(name.startswith("-") for name in words[::2]):
        raise ModelError(f"{path}: expected lines of the form '-name value'")
    given = {name[1:]: value for name, value in zip(words[::2], words[1::2], strict=True)}
    for name in _UNSUPPORTED:
        if given.get(name, "no") not in ("no", "none", "false", "0"):
            raise ModelError(f"{path}: -{name} {given[name]:.40} is not supported")
    values = {}
    for name, (setting, parse, default) in _PARAMETERS.items():
        try:
            values[setting] = parse(given.get(name, default))
        except (KeyError, ValueError, OverflowError):
            raise ModelError(f"{path}: -{name} {given[name]:.40} is not supported; the default is {default}") from None
    try:
        settings = FeatureSettings(**values)
        return settings, _stream_columns(settings, given.get("svspec"))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _stream_columns(settings: FeatureSettings, svspec: str | None) -> list[list[int]]:
    n, columns = settings.n_cepstra, list(range(settings.n_features))
    if settings.long_deltas:
        return [columns[1:n], columns[n + 1 : 2 * n] + columns[3 * n :], [0, n, 2 * n], columns[2 * n + 1 : 3 * n]]
    if svspec is None:
        return [columns]
    ranges = [re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", stream) for stream in svspec.split("/")]
    streams = [[i for first, last in parts for i in range(int(first), int(last or first) + 1)] for parts in ranges]
    if not all(streams) or sorted(column for stream in streams for column in stream) != columns:
        raise ModelError(
            f"-svspec {svspec:.80} must use each of the features 0-{columns[-1]} once, and leave no stream empty"
        )
    return streams
