"""What `HMM` and `MarkovChain` share: scikit-learn's conventions, the chain of states, and saving."""

import logging
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cortivox.errors import InputError, ModelError
from cortivox.files import PathLike
from cortivox.kernels.hmm.emissions import draw_columns
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.toolkit.checks import MOST_TABLE_ENTRIES, as_floats, check_count, check_distributions, check_shape
from cortivox.models.toolkit.covariances import Covariances
from cortivox.models.toolkit.emissions import Parameters
from cortivox.models.toolkit.gaussians import UNSEEN_BELOW

_log = logging.getLogger(__name__)

CHAIN = ("startprob_", "transmat_")
MOST_FITTED_STATES = math.isqrt(MOST_TABLE_ENTRIES)

Seed = int | np.random.Generator | np.random.RandomState | None


class Parameter:
    """An attribute that `fit` sets to an array, and that a user may set to anything like one."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, model: object, _: type | None = None) -> NDArray[np.float64]:
        if model is None:
            return self  # type: ignore[return-value]
        if self.name not in vars(model):
            raise AttributeError(f"the model has no {self.name}: call fit, or set it")
        if isinstance(stored := vars(model)[self.name], Deferred):
            vars(model)[self.name] = stored.toarray()  # kept, so that it can be changed in place
        return vars(model)[self.name]

    def __set__(self, model: object, values: ArrayLike) -> None:
        vars(model)[self.name] = values

    def __delete__(self, model: object) -> None:
        vars(model).pop(self.name, None)


@dataclass(frozen=True)
class Deferred:
    """Covariances that stand for a matrix for each state until someone reads them, since those take more memory."""

    stored: np.ndarray
    form: Covariances

    def toarray(self) -> np.ndarray:
        return self.form.as_matrices(self.stored)


class MarkovModel(ABC):
    """The base of a dataclass whose fields are settings, and whose parameters are attributes that end in `_`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kind: ClassVar[str]

    startprob_ = Parameter()
    transmat_ = Parameter()
    unseen_states_: NDArray[np.int64]
    random_state: Seed

    if not TYPE_CHECKING:  # or type checkers would take any attribute for a valid one

        def __setattr__(self, name: str, value: Any) -> None:
            """Refuse a misspelt setting, which would be ignored. A subclass may have attributes of its own."""
            if "_kind" in vars(type(self)) and not (hasattr(type(self), name) or name[0] == "_" or self._has(name)):
                self.set_params(**{name: value})
            super().__setattr__(name, value)

    def _has(self, name: str) -> bool:
        """Return whether `name` is one of the fitted attributes that the class itself lacks."""
        return name == "unseen_states_"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name. `deep` is scikit-learn's: there are no nested estimators."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings by name."""
        if unknown := settings.keys() - self.get_params().keys():
            known = [*self.get_params(), *(name for name in dir(type(self)) if name[-1] == "_" != name[0])]
            close = get_close_matches(min(unknown), known, 1)
            hint = f"; did you mean {close[0]!r}?" if close else f", expected one of {', '.join(self.get_params())}"
            raise InputError(f"{min(unknown)!r} is not a setting{hint}")
        vars(self).update(settings)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def get_stationary_distribution(self) -> np.ndarray:
        """Return a distribution (N,) over states that one more step leaves unchanged."""
        transitions = self.checked_parameters()["transmat_"]
        equations = np.vstack((transitions.T - np.eye(len(transitions)), np.ones(len(transitions))))
        shares = np.linalg.lstsq(equations, np.append(np.zeros(len(transitions)), 1))[0].clip(0)
        return shares / shares.sum()

    def save(self, path: PathLike) -> None:
        """Write the settings and parameters as a safetensors file. A generator given as `random_state` is left out."""
        parameters, settings = self.checked_parameters(), self._saved_settings()
        if not isinstance(self.random_state, Integral):
            settings["random_state"] = None
        settings = {name: np.asarray(value).tolist() for name, value in settings.items()}
        save_archive(path, self._kind, settings, parameters)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> Self:
        """Read a model that `save` wrote. `settings` replace the saved ones."""
        saved, arrays = load_archive(path, cls._kind)
        model = cls().set_params(**settings)  # so that a wrong name is not blamed on the file
        try:
            model._restore(saved | settings, path)
            model.adopt_parameters(model._checked(arrays))
        except InputError as error:
            raise ModelError(f"{path}: damaged model: {error}") from error
        return model

    def _saved_settings(self) -> dict[str, Any]:
        return self.get_params()

    def _restore(self, settings: dict[str, Any], path: PathLike) -> None:
        self.set_params(**settings)

    @abstractmethod
    def _checked(self, parameters: dict[str, Any]) -> Parameters:
        """Return the model's parameters among these, as checked float64 arrays."""

    def checked_parameters(self) -> Parameters:
        """Return the parameters by attribute name, as float64 arrays that fit the settings and each other."""
        return self._checked(vars(self))

    def adopt_parameters(self, parameters: Parameters) -> None:
        """Take over parameters in the form that `checked_parameters` gives, as the outcome of training."""
        vars(self).update(parameters)

    def _walk(self, parameters: Parameters, n_samples: int, rng: np.random.Generator, first: int | None) -> np.ndarray:
        states = np.zeros(check_count("n_samples", n_samples), np.int64)
        if first is None:
            first = draw_from_rows(parameters["startprob_"][None], states[:1], rng)[0]
        elif not (isinstance(first, Integral) and 0 <= first < len(parameters["startprob_"])):
            raise InputError(f"currstate is {first!r}, expected a state from 0 to {len(parameters['startprob_']) - 1}")
        states[0] = first
        draw_columns(parameters["transmat_"].cumsum(axis=1), states, rng.random(n_samples), states[1:])
        return states

    def _generator(self, seed: Seed = None) -> np.random.Generator:
        seed = self.random_state if seed is None else seed
        try:
            return np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        except (TypeError, ValueError) as error:
            raise InputError(f"random_state is {seed!r}, expected a whole number from 0, or a generator") from error


def draw_from_rows(table: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a column drawn from each of the given rows of probabilities."""
    out = np.empty_like(rows)
    draw_columns(table.cumsum(axis=1), rows, rng.random(len(rows)), out)
    return out


def required(parameters: dict[str, Any], name: str) -> np.ndarray:
    """Return one of a model's parameters as a float64 array."""
    if name not in parameters:
        raise InputError(f"the model has no {name}: call fit, or set it")
    value = parameters[name]
    return as_floats(name, value.toarray() if hasattr(value, "toarray") else value)


def checked_chain(parameters: dict[str, Any], n_states: int) -> Parameters:
    """Return the checked start and transition probabilities."""
    shapes = {"startprob_": (n_states,), "transmat_": (n_states, n_states)}
    chain = {name: check_shape(name, required(parameters, name), shape) for name, shape in shapes.items()}
    for name, values in chain.items():
        check_distributions(name, values)
    return chain


def check_fitted_states(n_states: int) -> None:
    """Refuse to create a transition matrix that would exhaust the memory."""
    if n_states > MOST_FITTED_STATES:
        raise InputError(f"n_components is {n_states}, expected at most {MOST_FITTED_STATES}")


def report_unseen(visits: np.ndarray) -> np.ndarray:
    """Return the states with next to no `visits` (N,), and warn of them."""
    unseen = np.flatnonzero(visits < UNSEEN_BELOW)
    if len(unseen):
        _log.warning("The data never reach the states %s, so nothing was learned about them", unseen)
    return unseen
