"""The acoustic model: phones, front-end settings and codebook, and whatever else a trained model carries."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cortivox.errors import ModelError
from cortivox.files import PathLike
from cortivox.frontend.settings import FeatureSettings
from cortivox.models.builtin import builtin_acoustic_path, builtin_quantiser_path
from cortivox.models.codebook import Codebook
from cortivox.models.formats.sphinx_model import read_sphinx_model
from cortivox.models.phones import PhoneSet

if TYPE_CHECKING:
    from cortivox.models.lexicon import Lexicon
    from cortivox.models.ngram import NGramModel
    from cortivox.models.quantiser import Quantiser

BUILTIN_MODELS = ("en-us", "en-us-gaussian")


@dataclass(frozen=True, eq=False)
class AcousticModel:
    name: str
    phones: PhoneSet
    features: FeatureSettings
    codebook: Codebook
    quantiser: "Quantiser | None" = None
    language: str | None = None
    lexicon: "Lexicon | None" = None
    ngrams: "NGramModel | None" = None


def load_model(name_or_path: PathLike) -> AcousticModel:
    if name_or_path in BUILTIN_MODELS:
        model = AcousticModel(str(name_or_path), *read_sphinx_model(builtin_acoustic_path()), language="en")
        if name_or_path == "en-us" and builtin_quantiser_path().exists():
            from cortivox.models.quantiser import Quantiser

            return replace(model, quantiser=Quantiser.load(builtin_quantiser_path()))
        return model
    path = Path(name_or_path)
    if path.is_dir():
        return AcousticModel(path.name, *read_sphinx_model(path / "hmm" if (path / "hmm").is_dir() else path))
    raise ModelError(f"{path}: no such model; give a file, a Sphinx folder or one of {', '.join(BUILTIN_MODELS)}")
