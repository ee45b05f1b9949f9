"""Cortivox: a fast speech decoding engine and HMM toolkit for the CPU.

Names load on first use, so importing the package costs nothing and loads no Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cortivox.errors import CortivoxError as CortivoxError

__version__ = "0.1.0"

_PUBLIC_NAMES = {
    "errors": ["AudioError", "CortivoxError", "GrammarError", "InputError", "ModelError"],
    "frontend.mfcc": ["mfcc"],
    "models.inference": [
        "backward",
        "cortical_filter",
        "forward",
        "forward_backward",
        "viterbi",
        "viterbi_on_posteriors",
    ],
    "models.hmm": ["HMM", "MarkovChain"],
    "models.cbhmm": ["CBHMM", "Layer"],
    "models.grammar": ["Grammar"],
    "models.lexicon": ["Lexicon", "read_lexicon"],
    "models.ngram": ["NGramModel", "read_ngrams"],
    "models.acoustic": ["AcousticModel", "load_model"],
    "models.ctc": ["CTCModel"],
    "engine.results": ["Phone", "Result", "Word"],
    "engine.recognizer": ["Recognizer"],
    "engine.stream": ["Stream"],
    "engine.aligner": ["Aligner"],
    "engine.language_model": ["build_lm", "measure_perplexity"],
    "engine.training": ["train"],
    "engine.adaptation": ["adapt"],
    "engine.spotter": ["KeywordSpotter"],
}
_HOMES = {name: module for module, names in _PUBLIC_NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cortivox' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"cortivox.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
