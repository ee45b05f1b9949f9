"""The acoustic model: phones, front-end settings and codebook, and whatever else a trained model carries."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.acoustic.codebook import Codebook
from cortivox.models.acoustic.phone_checks import check_phones
from cortivox.models.acoustic.phones import PhoneSet
from cortivox.models.builtin import builtin_acoustic_path, builtin_quantiser_path
from cortivox.models.formats.archive import load_archive, save_archive
from cortivox.models.formats.sphinx_model import read_sphinx_model
from cortivox.models.words.lexicon import Lexicon

if TYPE_CHECKING:
    from cortivox.models.acoustic.quantiser import Quantiser
    from cortivox.models.ngram.model import NGramModel

BUILTIN_MODELS = ("en-us", "en-us-gaussian")
KIND = "acoustic"
_PHONE_ARRAYS = ("left_contexts", "right_contexts", "triphones", "senones", "matrices", "transitions")


class Topic(NamedTuple):
    """N-grams of what a model was adapted to, and their share in its language model.

    They are mixed in when the search's graph is built, since the mixture is large and slow to load.
    """

    ngrams: "NGramModel"
    weight: float


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """What phones sound like. Immutable, so threads may share it; its parts are checked against each other.

    >>> model = load_model("en-us-gaussian")
    >>> len(model.phones.names), model.codebook.means.shape
    (42, (42, 128, 39))
    """

    name: str
    phones: PhoneSet
    features: FeatureSettings
    codebook: Codebook
    quantiser: "Quantiser | None" = None
    language: str | None = None  # a code such as "en", which chooses how numbers and unknown words are read
    lexicon: Lexicon | None = None
    ngrams: "NGramModel | None" = None
    scale: float = 1.0  # multiplies the codebook's scores, so that the same search settings suit every model
    topic: Topic | None = None

    def __post_init__(self) -> None:
        check_phones(self.phones)
        scored = (self.codebook.n_senones, len(self.codebook.streams))
        if scored != (needed := (self.phones.n_senones, self.features.n_features)):
            raise ModelError(f"the codebook has (senones, features) {scored}, but phones and front end need {needed}")
        if self.quantiser is not None:
            scored = (self.quantiser.n_senones, self.quantiser.sample_rate)
            if scored != (needed := (self.phones.n_senones, self.features.sample_rate)):
                raise ModelError(f"the quantiser has (senones, sample rate) {scored}, but the model has {needed}")
        if not 0 < self.scale < 100:
            raise ModelError(f"the scale is {self.scale}, expected a number between 0 and 100")
        if self.topic and not 0 < self.topic.weight < 1:
            raise ModelError(f"the topic's weight is {self.topic.weight}, expected a number between 0 and 1")
        if not isinstance(self.language, str | None):
            raise ModelError(f"the language is {self.language!r}, expected a code such as 'en'")

    def save(self, path: PathLike) -> None:
        """Write the whole model to one file, atomically. `load_model` reads it back."""
        settings: dict[str, Any] = {
            "features": asdict(self.features),
            "language": self.language,
            "scale": float(self.scale),
        }
        settings |= {"phones": self.phones.names, "fillers": [int(phone) for phone in self.phones.fillers]}
        parts: dict[str, Mapping[str, np.ndarray]] = {
            "phones": {name: getattr(self.phones, name) for name in _PHONE_ARRAYS},
            "codebook": {field.name: getattr(self.codebook, field.name) for field in fields(Codebook)},
        }
        extras = {"quantiser": self.quantiser, "lexicon": self.lexicon, "ngrams": self.ngrams}
        if self.topic:
            extras["topic"], settings["topic_weight"] = self.topic
        parts |= {name: extra.to_arrays() for name, extra in extras.items() if extra is not None}
        arrays = {f"{part}/{name}": array for part, members in parts.items() for name, array in members.items()}
        save_archive(path, KIND, settings, arrays)


def load_model(name_or_path: PathLike) -> AcousticModel:
    """Return a built-in model, a Sphinx folder (or the folder above its `hmm`) or a file that `save` wrote."""
    if not isinstance(name_or_path, str | os.PathLike):
        raise ModelError(f"model is of type {type(name_or_path).__name__}, expected a name, a path or a loaded model")
    if name_or_path in BUILTIN_MODELS:
        return _builtin_model(str(name_or_path))
    path = Path(name_or_path)
    try:
        if path.is_dir():
            return AcousticModel(path.name, *read_sphinx_model(path / "hmm" if (path / "hmm").is_dir() else path))
        if not path.is_file():
            raise ModelError(f"no such model; give a file, a Sphinx folder or one of {', '.join(BUILTIN_MODELS)}")
        return _saved_model(path)
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None


def _builtin_model(name: str) -> AcousticModel:
    quantiser = None
    if name == "en-us":
        from cortivox.models.acoustic.quantiser import Quantiser

        quantiser = Quantiser.load(builtin_quantiser_path())
    return AcousticModel(name, *read_sphinx_model(builtin_acoustic_path()), quantiser, language="en")


def _saved_model(path: Path) -> AcousticModel:
    from cortivox.models.acoustic.quantiser import Quantiser
    from cortivox.models.ngram.model import NGramModel

    settings, arrays = load_archive(path, KIND)
    parts: dict[str, dict[str, np.ndarray]] = {}
    for name, array in arrays.items():
        part, _, member = name.partition("/")
        parts.setdefault(part, {})[member] = array
    try:
        phone_arrays = (parts["phones"][name] for name in _PHONE_ARRAYS)
        return AcousticModel(
            name=path.stem,
            phones=PhoneSet(tuple(settings["phones"]), tuple(settings["fillers"]), *phone_arrays),
            features=FeatureSettings(**settings["features"]),
            codebook=Codebook(**parts["codebook"]),
            quantiser=Quantiser.from_arrays(parts["quantiser"]) if "quantiser" in parts else None,
            language=settings["language"],
            scale=settings["scale"],
            lexicon=Lexicon.from_arrays(parts["lexicon"]) if "lexicon" in parts else None,
            ngrams=NGramModel.from_arrays(parts["ngrams"]) if "ngrams" in parts else None,
            topic=Topic(NGramModel.from_arrays(parts["topic"]), settings["topic_weight"]) if "topic" in parts else None,
        )
    except (KeyError, TypeError) as error:
        raise ModelError(f"damaged: a part is missing or of the wrong type ({error})") from None
