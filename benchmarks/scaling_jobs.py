"""The jobs of `scaling`. Each names its inputs, which are the makers of `scaling_inputs`, and writes where it runs.

Nothing heavy is imported here, so that a job's own imports count as its start-up.
"""

import inspect
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cortivox

RATE = 16000
TOKENS = ("<pad>", "|", *"abcdefghijklmnopqrstuvwxyz'")
N_STATES = 16
KEYWORDS = ("the morning", "little while", "smart mirror")

_CHUNK = RATE // 10
_SOUNDS_IN_WORD = 4


class Command(NamedTuple):
    """A command line with `{input}` for each input. A slow job takes only a `share` of the usual amount."""

    line: str
    share: float = 1

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        return re.findall(r"{(\w+)}", self.line)

    def words(self, arguments: Mapping[str, Any]) -> list[str]:
        """Return what follows `cortivox`."""
        return [word.format_map(arguments) for word in self.line.split()]


class Call(NamedTuple):
    """A function whose parameters name inputs. It constructs what is needed, and returns the call to be repeated."""

    prepare: Callable[..., Callable[[], Any]]
    share: float = 1

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        return list(inspect.signature(self.prepare).parameters)

    def prepared(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        """Return the call, with the inputs that are saved arrays loaded."""
        return self.prepare(**{name: _loaded(value) for name, value in arguments.items()})


def _loaded(value: Any) -> Any:
    if not (isinstance(value, Path) and value.suffix == ".npy"):
        return value
    import numpy as np

    return np.load(value)


def _each(*calls: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: [call() for call in calls]


def _drained(results: Callable[..., Iterable[Any]], inputs: Any) -> Callable[[], Any]:
    def run() -> None:
        for result in results(inputs):
            if result.error:
                raise cortivox.AudioError(result.error)

    return run


def _fed(open_stream: Callable[[], Any], signal: Any, chunk: int | None = _CHUNK, show: str = "") -> Callable[[], Any]:
    """Feed a new stream in chunks or else row by row, and read the attribute `show` after each."""

    def run() -> None:
        stream = open_stream()
        for piece in (signal[first : first + chunk] for first in range(0, len(signal), chunk)) if chunk else signal:
            stream.feed(piece)
            getattr(stream, show, None)
        stream.finish()

    return run


def _read_uncached(dictionary: Path) -> Any:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, CORTIVOX_CACHE=cache):
        return cortivox.read_lexicon(dictionary)


def _stored(model: Any) -> Callable[[], Any]:
    return _each(partial(model.save, "saved"), partial(type(model).load, "saved"))


def _stored_with_ngrams(arpa: Path) -> Callable[[], Any]:
    model = replace(cortivox.load_model("en-us"), ngrams=cortivox.read_ngrams(arpa))
    return _each(partial(model.save, "saved"), partial(cortivox.load_model, "saved"))


def _ctc() -> Any:
    return cortivox.CTCModel(TOKENS)


def _inference(name: str) -> Call:
    initial = [1 / N_STATES] * N_STATES
    sticky = [[0.2 / N_STATES + 0.8 * (row == column) for column in range(N_STATES)] for row in range(N_STATES)]
    return Call(lambda emissions: partial(getattr(cortivox, name), initial, sticky, emissions))


def _hmm(observations: Any, n_iter: int = 1, **settings: Any) -> Any:
    return cortivox.HMM(8, n_iter=n_iter, tol=0, random_state=0, **settings).fit(observations)


def _hmm_methods(*names: str) -> Call:
    def prepare(observations: Any) -> Callable[[], Any]:
        model = _hmm(observations[:1000])
        return _each(*(partial(getattr(model, name), observations) for name in names))

    return Call(prepare)


def _chain(states: Any) -> Any:
    return cortivox.MarkovChain(N_STATES, random_state=0).fit(states)


def _moving(model: Any, transitions: Any) -> Any:
    """Return a chain or a Gaussian HMM with these transitions."""
    model.set_params(n_components=len(transitions))
    model.startprob_, model.transmat_ = transitions[0], transitions
    model.means_ = model.covars_ = transitions[:, :1]
    return model


def _cbhmm(n_words: int = N_STATES // _SOUNDS_IN_WORD) -> Any:
    """Return words that may repeat or go on to the next, each a left-to-right chain of sounds."""
    import numpy as np
    from scipy import sparse

    words, (parents, places) = np.arange(n_words), np.divmod(np.arange(n_words * _SOUNDS_IN_WORD), _SOUNDS_IN_WORD)
    ring = sparse.eye_array(n_words) + sparse.csr_array((np.ones(n_words), (words, np.roll(words, -1))))
    is_last = places == _SOUNDS_IN_WORD - 1
    chains = sparse.diags_array([np.full(len(places), 0.5), 0.5 * ~is_last[:-1]], offsets=[0, 1])
    top = cortivox.Layer(np.full(n_words, 1 / n_words), 0.45 * ring, end=np.full(n_words, 0.1))
    return cortivox.CBHMM([top, cortivox.Layer(1.0 * (places == 0), chains, end=0.5 * is_last, parents=parents)])


def _result(n_words: int) -> Any:
    return cortivox.Result.from_words(cortivox.Word("word", second, second + 0.5, 0.9) for second in range(n_words))


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def _looked_up(method: Callable[[str], Any], path: Path) -> Callable[[], Any]:
    lines = _lines(path)
    return lambda: deque(map(method, lines), maxlen=0)


_COMMANDS = [
    Command("--help"),
    Command("prepare --preset fast"),
    Command("transcribe {recording}"),
    Command("transcribe {recording} --stream"),
    Command("transcribe {recording} --preset accurate", 1 / 12),
    Command("transcribe {recording} --model en-us-gaussian", 1 / 6),
    Command("transcribe {recording} --alternatives 10 --format jsonl", 1 / 6),
    *(
        Command(f"transcribe {{recording}} --preset fast --format {name}", 1 / 2)
        for name in ("text", "jsonl", "srt", "vtt", "ctm", "textgrid")
    ),
    Command("transcribe {stereo_m4a} --preset fast"),
    Command("transcribe {short_files} --format srt --output subtitles/"),
    Command("transcribe {clip} --phrases {phrases}"),
    Command("transcribe {clip} --grammar {grammar}"),
    Command("transcribe {clip} --lm {arpa}", 1 / 3),
    Command("transcribe {clip} --words {new_words}"),
    Command("transcribe {recording} --search cortical", 1 / 6),
    Command("transcribe {recording} --search cortical --phrases {few_phrases}", 1 / 6),
    Command("align {recording} {transcript} --format textgrid"),
    Command("align {recording} {transcript} --clips clips --overwrite"),
    Command("align {corpus} --format jsonl", 1 / 2),
    Command("spot {recording} --keywords {few_phrases}"),
    Command("spot {clip} --keywords {phrases}", 1 / 10),  # the spotter's limit
    Command("train {training_corpus} --output new.model"),
    Command("adapt {training_corpus} --output new.model"),
    Command("lm {text} --output new.arpa"),
    Command("score {references} {hypotheses}"),
    Command("score {references} {hypotheses} --plain", 1 / 10),
    Command("plot {recording} --output beliefs.png"),
]

_SPEECH = {
    "Recognizer.transcribe": Call(lambda samples: partial(cortivox.Recognizer().transcribe, samples, RATE), 1 / 6),
    "Recognizer.transcribe_many": Call(
        lambda short_files: _drained(cortivox.Recognizer().transcribe_many, sorted(short_files.iterdir())), 1 / 10
    ),
    "Recognizer.stream, Stream.feed, Stream.finish": Call(
        lambda samples: _fed(cortivox.Recognizer().stream, samples, show="partial"), 1 / 6
    ),
    "Recognizer.with_grammar": Call(lambda grammar: partial(cortivox.Recognizer().with_grammar, grammar)),
    "Recognizer.with_words": Call(lambda new_words: partial(cortivox.Recognizer().with_words, new_words)),
    "Recognizer.beliefs": Call(
        lambda samples, few_phrases: partial(cortivox.Recognizer(phrases=few_phrases).beliefs, samples, RATE), 1 / 24
    ),
    "Aligner.align": Call(
        lambda samples, transcript: partial(cortivox.Aligner().align, samples, transcript, RATE), 1 / 6
    ),
    "Aligner.align_many": Call(lambda corpus: _drained(cortivox.Aligner().align_many, corpus), 1 / 6),
    "KeywordSpotter.spot": Call(lambda samples: partial(cortivox.KeywordSpotter(KEYWORDS).spot, samples, RATE), 1 / 6),
    "KeywordSpotter.spot_many": Call(
        lambda short_files: _drained(cortivox.KeywordSpotter(KEYWORDS).spot_many, sorted(short_files.iterdir())), 1 / 10
    ),
    "KeywordSpotter.stream, KeywordStream.feed, KeywordStream.finish": Call(
        lambda samples: _fed(cortivox.KeywordSpotter(KEYWORDS).stream, samples), 1 / 6
    ),
    "WakeStream, WakeStream.feed, WakeStream.finish": Call(
        lambda samples: _fed(
            partial(cortivox.WakeStream, cortivox.KeywordSpotter(KEYWORDS), cortivox.Recognizer()), samples
        ),
        1 / 6,
    ),
    "mfcc": Call(lambda samples: partial(cortivox.mfcc, samples, RATE)),
    "load_model": Call(lambda: partial(cortivox.load_model, "en-us")),
    "AcousticModel.save, load_model, with n-grams": Call(_stored_with_ngrams, 1 / 3),
    "train with graphemes": Call(
        lambda training_corpus: partial(cortivox.train, training_corpus, "new", graphemes=True, overwrite=True), 1 / 2
    ),
    "adapt en-us-gaussian": Call(
        lambda training_corpus: partial(cortivox.adapt, training_corpus, "new", model="en-us-gaussian", overwrite=True)
    ),
    "Result.from_words, Result.to_dict": Call(lambda n_words: lambda: _result(n_words).to_dict()),
    "Result.format": Call(
        lambda n_words: lambda: list(map(_result(n_words).format, ("prose", "csv", "ctm", "srt", "textgrid"))), 1 / 10
    ),
    "Word.shifted": Call(lambda n_words: _each(*(partial(word.shifted, 1) for word in _result(n_words).words))),
}

_CTC = {
    "Recognizer.decode on CTC scores": Call(lambda scores: partial(cortivox.Recognizer(_ctc()).decode, scores)),
    "Aligner.align on CTC scores": Call(
        lambda scores, scored_text: partial(cortivox.Aligner(_ctc()).align, scores, scored_text)
    ),
    "KeywordSpotter.spot on CTC scores": Call(
        lambda scores: partial(cortivox.KeywordSpotter(KEYWORDS, _ctc()).spot, scores)
    ),
    "CTCModel.encode": Call(lambda scored_text: partial(_ctc().encode, " ".join(_lines(scored_text)))),
    "CTCModel.log_likelihood": Call(  # of one sentence, since the sum takes frames times tokens
        lambda scores: partial(_ctc().log_likelihood, scores, KEYWORDS[0])
    ),
}

_WORDS = {
    "Grammar.read": Call(lambda grammar: partial(cortivox.Grammar.read, grammar)),
    "Grammar.from_jsgf": Call(lambda grammar: partial(cortivox.Grammar.from_jsgf, "\n".join(_lines(grammar)))),
    "Grammar.from_phrases": Call(lambda phrases: partial(cortivox.Grammar.from_phrases, phrases)),
    "read_lexicon, uncached": Call(lambda dictionary: partial(_read_uncached, dictionary)),
    "Lexicon.items, Lexicon": Call(
        lambda dictionary: partial(lambda read: cortivox.Lexicon(dict(read.items())), cortivox.read_lexicon(dictionary))
    ),
    "Lexicon.fitted_to": Call(lambda dictionary: partial(cortivox.read_lexicon(dictionary).fitted_to, "ABCDEFGH")),
    "Lexicon.pronunciations": Call(
        lambda dictionary, headwords: _looked_up(cortivox.read_lexicon(dictionary).pronunciations, headwords), 1 / 10
    ),
    "build_lm": Call(lambda text: partial(cortivox.build_lm, text)),
    "measure_perplexity": Call(
        lambda text, arpa: partial(cortivox.measure_perplexity, cortivox.read_ngrams(arpa), text), 1 / 3
    ),
    "read_ngrams": Call(lambda arpa: partial(cortivox.read_ngrams, arpa), 1 / 3),
    "NGramModel.write_arpa": Call(lambda arpa: partial(cortivox.read_ngrams(arpa).write_arpa, "new.arpa"), 1 / 3),
    "NGramModel.automaton": Call(lambda arpa: cortivox.read_ngrams(arpa).automaton, 1 / 3),
    "NGramModel.log_prob": Call(lambda text, arpa: _looked_up(cortivox.read_ngrams(arpa).log_prob, text), 1 / 30),
}

_INFERENCE = ("forward", "backward", "forward_backward", "viterbi", "cortical_filter", "viterbi_on_posteriors")
_TOOLKIT = {
    **{name: _inference(name) for name in _INFERENCE},
    "HMM.fit": Call(lambda observations: partial(_hmm, observations, 5)),
    "HMM.fit, full covariances": Call(lambda observations: partial(_hmm, observations, 5, covariance_type="full")),
    "HMM.fit, mixtures": Call(lambda observations: partial(_hmm, observations, 5, emission="gmm", n_mix=2)),
    "HMM.fit, Poisson, restarts": Call(
        lambda states: partial(_hmm, states.reshape(-1, 1), 5, emission="poisson", n_init=2)
    ),
    "HMM.fit, categorical": Call(lambda states: partial(_hmm, states, 5, emission="categorical")),
    "HMM.score, HMM.aic, HMM.bic": _hmm_methods("score", "aic", "bic"),
    "HMM.predict, HMM.decode": _hmm_methods("predict", "decode"),
    "HMM.predict_proba, HMM.score_samples": _hmm_methods("predict_proba", "score_samples"),
    "HMM.log_emissions": _hmm_methods("log_emissions"),
    "HMM.sample": Call(lambda observations: partial(_hmm(observations[:1000]).sample, len(observations))),
    "HMM.save, HMM.load": Call(lambda transitions: _stored(_moving(cortivox.HMM(), transitions))),
    "HMM.get_stationary_distribution": Call(
        lambda transitions: _moving(cortivox.HMM(), transitions).get_stationary_distribution
    ),
    "MarkovChain.fit": Call(lambda states: partial(_chain, states)),
    "MarkovChain.score": Call(lambda states: partial(_chain(states).score, states)),
    "MarkovChain.predict": Call(lambda states: partial(_chain(states).predict, states)),
    "MarkovChain.predict_proba": Call(lambda states: partial(_chain(states).predict_proba, states)),
    "MarkovChain.sample": Call(lambda states: partial(_chain(states).sample, len(states))),
    "MarkovChain.save, MarkovChain.load": Call(
        lambda transitions: _stored(_moving(cortivox.MarkovChain(), transitions))
    ),
    "MarkovChain.get_stationary_distribution": Call(
        lambda transitions: _moving(cortivox.MarkovChain(), transitions).get_stationary_distribution
    ),
}

_CORTICAL = {
    "CBHMM.filter": Call(lambda emissions: partial(_cbhmm().filter, emissions)),
    "CBHMM.filter, fused": Call(lambda emissions: partial(_cbhmm().project("fused").filter, emissions)),
    "CBHMM.smooth": Call(lambda emissions: partial(_cbhmm().smooth, emissions)),
    "CBHMM.beliefs": Call(lambda emissions: partial(_cbhmm().beliefs, emissions)),
    "CBHMM.decode": Call(lambda emissions: partial(_cbhmm().decode, emissions)),
    "CBHMM.fit": Call(lambda emissions: lambda: _cbhmm().fit(emissions, n_iter=3, tol=None)),
    "CBHMM.stream": Call(lambda emissions: _fed(partial(_cbhmm().stream, lag=5), emissions, None), 1 / 50),
    "CBHMM, Layer": Call(lambda n_words: partial(_cbhmm, n_words)),
    "CBHMM.flatten": Call(lambda n_words: _cbhmm(n_words).flatten),
    "CBHMM.project": Call(lambda n_words: _cbhmm(n_words).project),
    "CBHMM.save, CBHMM.load": Call(lambda n_words: _stored(_cbhmm(n_words))),
}

CALLS = _SPEECH | _CTC | _WORDS | _TOOLKIT | _CORTICAL
JOBS: dict[str, Command | Call] = {f"cortivox {job.line}": job for job in _COMMANDS} | CALLS
