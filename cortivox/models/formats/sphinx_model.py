"""A Sphinx model folder, read into our own structures after checking that its files agree."""

from pathlib import Path

import numpy as np

from cortivox.errors import ModelError
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.formats.sphinx_arrays import read_gaussians, read_probabilities, read_sendump
from cortivox.models.formats.sphinx_mdef import Definition, build_phones, read_definition
from cortivox.models.formats.sphinx_params import read_feature_parameters

_VARIANCE_FLOOR, _TRANSITION_FLOOR, _WEIGHT_FLOOR = 1e-4, 1e-4, 1e-7
_FLAT_VARIANCE = 1e8  # too wide ever to be among the nearest


def read_sphinx_model(folder: Path) -> tuple[PhoneSet, FeatureSettings, Codebook]:
    """Read a semi-continuous, phonetically tied or continuous model."""
    _check_files(folder)
    settings, streams = read_feature_parameters(folder / "feat.params")
    mdef = read_definition(folder / "mdef")
    means, variances = _read_codebooks(folder, tuple(map(len, streams)))
    weights = _read_weights(folder, (mdef.n_senones, len(streams), means.shape[1]))
    phones, senones, phone_of_senone = build_phones(mdef, _read_transitions(folder, mdef))

    if len(means) == mdef.n_senones:
        means, variances, books = means[senones], variances[senones], np.arange(len(senones))
    elif len(means) in (1, len(mdef.names)):
        books = phone_of_senone % len(means)
    else:
        raise ModelError(
            f"{folder}: means has {len(means)} codebooks, but mdef has {len(mdef.names)} phones and "
            f"{mdef.n_senones} senones; expected one codebook, one per phone or one per senone"
        )
    order = np.argsort(np.concatenate(streams))
    stream_of_feature = np.repeat(range(len(streams)), list(map(len, streams)))[order]
    codebook = Codebook(means[..., order], variances[..., order], weights[senones], books, stream_of_feature)
    return phones, settings, codebook


def _check_files(folder: Path) -> None:
    missing = [name for name in ("mdef", "means", "variances", "transition_matrices") if not (folder / name).is_file()]
    if not any((folder / name).is_file() for name in ("sendump", "mixture_weights")):
        missing.append("sendump or mixture_weights")
    if missing:
        raise ModelError(f"{folder}: not a complete Sphinx model: it lacks {', '.join(missing)}")
    if (folder / "feature_transform").exists():
        raise ModelError(f"{folder}: models with a feature_transform (LDA) are not supported")


def _read_codebooks(folder: Path, asked: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    means, lengths = read_gaussians(folder / "means")
    variances, variance_lengths = read_gaussians(folder / "variances")
    shape, variance_shape = (*means.shape[:2], lengths), (*variances.shape[:2], variance_lengths)
    if shape != variance_shape:
        raise ModelError(f"{folder}: means has shape {shape}, but variances has {variance_shape}")
    if lengths != asked:
        raise ModelError(f"{folder}: means has streams of lengths {lengths}, but feat.params asks for {asked}")
    variances = variances.astype(np.float32)
    for stream in np.split(variances, np.cumsum(lengths[:-1], dtype=int), axis=2):
        # A Gaussian that collapsed onto one point in training would win on constant input, such as digital silence.
        stream[(stream < _VARIANCE_FLOOR).all(axis=2)] = _FLAT_VARIANCE
    return means, np.maximum(variances, _VARIANCE_FLOOR)


def _read_weights(folder: Path, shape: tuple[int, int, int]) -> np.ndarray:
    if (path := folder / "sendump").is_file():
        weights = read_sendump(path, shape)
    else:
        weights = read_probabilities(path := folder / "mixture_weights", _WEIGHT_FLOOR, keep_zeros=False)
    if weights.shape != shape:
        raise ModelError(f"{path}: has (senones, streams, Gaussians) {weights.shape}, but mdef and means have {shape}")
    return weights


def _read_transitions(folder: Path, mdef: Definition) -> np.ndarray:
    transitions = read_probabilities(path := folder / "transition_matrices", _TRANSITION_FLOOR, keep_zeros=True)
    n_states = mdef.senones.shape[1]
    if transitions.shape != (shape := (mdef.n_matrices, n_states, n_states + 1)):
        raise ModelError(f"{path}: has shape {transitions.shape}, but mdef needs {shape}")
    return transitions
