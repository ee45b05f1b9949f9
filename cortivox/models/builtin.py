"""Where the built-in English model's files are.

CMU's come from the pocketsphinx package, which is never imported. Where that has no wheel, `hatch_build.py` installs
them alone, as `cortivox_cmu`.
"""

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


def builtin_detector_path() -> Path:
    """Return the speech detector, which reads that quantiser's hidden values."""
    return Path(__file__).parent / "data" / "speech-detector.safetensors"


def _cmu_file(name: str) -> Path:
    for package in filter(None, map(find_spec, ("cortivox_cmu", "pocketsphinx"))):
        for folder in package.submodule_search_locations or ():
            if (path := Path(folder, "model", "en-us", name)).exists():
                return path
    raise ModelError(
        f"the built-in model lacks {name}; install Cortivox again, from its source, with this Python's pip"
    )


def builtin_sample_path() -> Path:
    """Return a recording of a synthetic voice, which says "turn on the kitchen light"."""
    return Path(__file__).parent / "data" / "sample.flac"


def builtin_primer_path(language: str) -> Path:
    """Return where a synthetic sentence in a language lies, if there is one."""
    sample = builtin_sample_path()
    return sample if language == "en" else sample.with_name("primers") / f"{language}.opus"
