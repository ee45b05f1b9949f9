"""Where the built-in English model's files are. CMU's come from the pocketsphinx package, which is never imported."""

from importlib.util import find_spec
from pathlib import Path

from cortivox.errors import ModelError


def builtin_acoustic_path() -> Path:
    """Return the Sphinx folder of the US English acoustic model."""
    return _cmu_file("en-us")


def builtin_dictionary_path() -> Path:
    """Return the US English dictionary."""
    return _cmu_file("cmudict-en-us.dict")


def builtin_lm_path() -> Path:
    """Return the US English trigram model."""
    return _cmu_file("en-us.lm.bin")


def builtin_quantiser_path() -> Path:
    """Return the learned quantiser that `en-us` adds to CMU's codebook."""
    return Path(__file__).parent / "data" / "en-us-quantiser.safetensors"


def _cmu_file(name: str) -> Path:
    package = find_spec("pocketsphinx")
    if package and package.origin and (path := Path(package.origin).parent / "model" / "en-us" / name).exists():
        return path
    raise ModelError(f"the built-in model lacks {name}; reinstall its files with: pip install pocketsphinx==5.1.1")
