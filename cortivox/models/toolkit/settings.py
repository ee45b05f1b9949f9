"""The settings of an `HMM`, and the base of the kinds of emission that read them."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from string import ascii_lowercase
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from cortivox.errors import InputError
from cortivox.models.toolkit.baum_welch import normalise_counts
from cortivox.models.toolkit.checks import as_floats, as_frames, check_choice, check_count, refuse_first
from cortivox.models.toolkit.emissions import Emissions, Parameters
from cortivox.models.toolkit.markov_model import Seed
from cortivox.models.toolkit.workspace import Workspace

Kind = Literal["gaussian", "gmm", "semicontinuous", "categorical", "multinomial", "bernoulli", "poisson"]
CovarianceType = Literal["diag", "full", "tied", "spherical"]
Algorithm = Literal["viterbi", "map"]
Missing = Literal["error", "ignore"]

CHOICES = {"covariance_type": get_args(CovarianceType), "algorithm": get_args(Algorithm), "missing": get_args(Missing)}
_FOR_SOME_KINDS = (
    *("n_mix", "n_trials", "emissionprob_prior", "weights_prior", "means_prior", "means_weight", "covars_weight"),
    *("lambdas_prior", "lambdas_weight"),
)


@dataclass(eq=False)
class Settings:
    """What a user chooses. They are documented with `HMM`, and checked at each use, since they can change."""

    n_components: int = 1
    _: KW_ONLY
    emission: Kind | Emissions = "gaussian"
    covariance_type: CovarianceType = "diag"
    n_mix: int = 1
    n_features: int | None = None
    n_trials: ArrayLike | None = None
    missing: Missing = "error"
    algorithm: Algorithm = "viterbi"
    n_iter: int = 10
    tol: float = 1e-2
    n_init: int = 1
    params: str = ascii_lowercase
    init_params: str = ascii_lowercase
    min_covar: float | None = None
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    emissionprob_prior: ArrayLike = 1.0
    weights_prior: ArrayLike = 1.0
    means_prior: ArrayLike = 0.0
    means_weight: ArrayLike = 0.0
    covars_prior: ArrayLike | None = None
    covars_weight: ArrayLike | None = None
    lambdas_prior: ArrayLike = 0.0
    lambdas_weight: ArrayLike = 0.0
    random_state: Seed = None
    verbose: bool = False


def check_settings(settings: Settings, emissions: Emissions) -> None:
    """Refuse a setting that is wrong, or that these emissions would ignore. Priors are checked where they are used."""
    for name, choices in CHOICES.items():
        check_choice(name, getattr(settings, name), choices)
    for name in ("params", "init_params"):
        if not isinstance(getattr(settings, name), str):
            raise InputError(f"{name} is {getattr(settings, name)!r}, expected letters such as 'stmc'")
    for name, least in (("tol", -math.inf), ("min_covar", 0)):
        if (value := getattr(settings, name)) is None and name != "tol":
            continue
        if not (isinstance(value, float | Real) and least <= float(value) < math.inf):
            raise InputError(f"{name} is {value!r}, expected a number of at least {least}")
    for name, fewest in (("n_components", 1), ("n_mix", 1), ("n_init", 1), ("n_iter", 0)):
        check_count(name, getattr(settings, name), fewest)
    if settings.n_features is not None:
        check_count("n_features", settings.n_features)
    reads = emissions.reads if isinstance(emissions, BuiltIn) else ()
    for name in _FOR_SOME_KINDS:
        value, default = getattr(settings, name), getattr(Settings, name)
        if name not in reads and value is not default and not np.array_equal(value, default):
            raise InputError(f"{name} is {value!r:.60}, expected {default}: emission={settings.emission!r} has none")


def prior(settings: Settings, name: str, shape: tuple[int, ...], least: float = 0.0) -> Any:
    """Return a prior as a number, or as an array of this shape."""
    value = getattr(settings, name)
    if isinstance(value, float) and least <= value < math.inf and value > -math.inf:
        return value
    values = as_floats(name, value)
    refuse_first(name, values, ~(np.isfinite(values) & (values >= least)), f"a finite number of at least {least:g}")
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise InputError(f"{name} has shape {values.shape}, expected a number or {shape}") from None


def most_probable(
    settings: Settings, name: str, counts: np.ndarray, previous: np.ndarray, keeps_zeros: bool = False
) -> np.ndarray:
    """Return the distributions that are most probable after `counts`, under the Dirichlet prior of that name."""
    extra = prior(settings, name, counts.shape) - 1
    if not isinstance(extra, float) or extra:
        counts = (counts + extra).clip(0) * (previous > 0 if keeps_zeros else 1)
    return normalise_counts(counts, previous)


class BuiltIn(Emissions):
    """Emissions that the model's settings shape. An instance serves one thread, and a score lasts until the next."""

    reads: ClassVar[tuple[str, ...]]  # of the settings that only some kinds have

    def __init__(self, settings: Settings) -> None:
        self.settings, self.workspace = settings, Workspace()

    def width(self, parameters: Parameters) -> int | None:
        """Return the number of features or symbols, if the settings or the first parameter's last axis fix it."""
        if self.settings.n_features is not None or self.names[0] not in parameters:
            return self.settings.n_features
        return max(np.atleast_1d(parameters[self.names[0]]).shape[-1], 1)

    def observations(self, values: Any, parameters: Parameters, gaps: bool) -> np.ndarray:
        return as_frames(values, self.width(parameters), gaps)
