"""Cortivox: a fast speech decoding engine and HMM toolkit for the CPU.

Names load on first use, so importing the package costs nothing and loads no Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cortivox.engine.aligner import Aligner as Aligner
    from cortivox.engine.language_model import build_lm as build_lm
    from cortivox.engine.language_model import measure_perplexity as measure_perplexity
    from cortivox.engine.recognizer import Recognizer as Recognizer
    from cortivox.engine.results import Phone as Phone
    from cortivox.engine.results import Rejection as Rejection
    from cortivox.engine.results import Result as Result
    from cortivox.engine.results import Segment as Segment
    from cortivox.engine.results import Word as Word
    from cortivox.engine.spotter import KeywordSpotter as KeywordSpotter
    from cortivox.engine.spotter import KeywordStream as KeywordStream
    from cortivox.engine.stream import Stream as Stream
    from cortivox.engine.training import train as train
    from cortivox.engine.training.adapt import adapt as adapt
    from cortivox.errors import AudioError as AudioError
    from cortivox.errors import CortivoxError as CortivoxError
    from cortivox.errors import GrammarError as GrammarError
    from cortivox.errors import InputError as InputError
    from cortivox.errors import ModelError as ModelError
    from cortivox.frontend.mfcc import mfcc as mfcc
    from cortivox.models.acoustic.model import AcousticModel as AcousticModel
    from cortivox.models.acoustic.model import load_model as load_model
    from cortivox.models.cortical.cbhmm import CBHMM as CBHMM
    from cortivox.models.cortical.cbhmm import Layer as Layer
    from cortivox.models.ctc.model import CTCModel as CTCModel
    from cortivox.models.grammar.model import Grammar as Grammar
    from cortivox.models.ngram.model import NGramModel as NGramModel
    from cortivox.models.ngram.model import read_ngrams as read_ngrams
    from cortivox.models.toolkit.hmm import HMM as HMM
    from cortivox.models.toolkit.inference import backward as backward
    from cortivox.models.toolkit.inference import cortical_filter as cortical_filter
    from cortivox.models.toolkit.inference import forward as forward
    from cortivox.models.toolkit.inference import forward_backward as forward_backward
    from cortivox.models.toolkit.inference import viterbi as viterbi
    from cortivox.models.toolkit.inference import viterbi_on_posteriors as viterbi_on_posteriors
    from cortivox.models.toolkit.markov_chain import MarkovChain as MarkovChain
    from cortivox.models.words.lexicon import Lexicon as Lexicon
    from cortivox.models.words.lexicon import read_lexicon as read_lexicon

__version__ = "0.1.0"

_PUBLIC_NAMES = {
    "errors": ["AudioError", "CortivoxError", "GrammarError", "InputError", "ModelError"],
    "frontend.mfcc": ["mfcc"],
    "models.toolkit.inference": [
        "backward",
        "cortical_filter",
        "forward",
        "forward_backward",
        "viterbi",
        "viterbi_on_posteriors",
    ],
    "models.toolkit.hmm": ["HMM"],
    "models.toolkit.markov_chain": ["MarkovChain"],
    "models.cortical.cbhmm": ["CBHMM", "Layer"],
    "models.grammar.model": ["Grammar"],
    "models.words.lexicon": ["Lexicon", "read_lexicon"],
    "models.ngram.model": ["NGramModel", "read_ngrams"],
    "models.acoustic.model": ["AcousticModel", "load_model"],
    "models.ctc.model": ["CTCModel"],
    "engine.results": ["Phone", "Rejection", "Result", "Segment", "Word"],
    "engine.recognizer": ["Recognizer"],
    "engine.stream": ["Stream"],
    "engine.aligner": ["Aligner"],
    "engine.language_model": ["build_lm", "measure_perplexity"],
    "engine.training": ["train"],
    "engine.training.adapt": ["adapt"],
    "engine.spotter": ["KeywordSpotter", "KeywordStream"],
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
