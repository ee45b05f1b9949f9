"""A damaged file is refused in one line, or else it works: whatever loads is used, and must give sound numbers.

For a longer run:  CORTIVOX_FUZZ_ROUNDS=2000 NUMBA_BOUNDSCHECK=1 pytest tests/test_fuzz.py
"""

import json
import os
from dataclasses import replace
from io import BufferedReader, BytesIO
from pathlib import Path
from random import Random

import numpy as np
import pytest
import soundfile
from scipy import sparse

from cortivox import (
    CBHMM,
    HMM,
    CortivoxError,
    Layer,
    Lexicon,
    MarkovChain,
    Recognizer,
    forward,
    load_model,
    read_ngrams,
)
from cortivox.engine.batch.corpus import read_corpus
from cortivox.frontend.audio import read_samples
from cortivox.kernels.networks.quantiser import TAPS
from cortivox.models.acoustic.quantiser import NetworkShape, Quantiser
from tests.fuzz import specimens
from tests.fuzz.mutations import damage_archive, damage_bytes, damage_text
from tests.models.cortical.cases import random_tree

ROUNDS = int(os.environ.get("CORTIVOX_FUZZ_ROUNDS", "30"))
SPEECH = read_samples(Path(__file__).parents[1] / "samples" / "command.flac", 16000)[2000:14000]
LEXICON = Lexicon({"no": ["N OW"], "on": ["AA N"], "oh": ["OW"], "non": ["N AA N"]})

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fuzz(path, damage, use):
    """Call `use` on the file as it is, and then after each of many kinds of damage."""
    sound = path.read_bytes()
    use(path)
    for seed in range(ROUNDS):
        random = Random(f"{path.name} {seed}")
        data = damage(sound, random)
        path.write_bytes(damage(data, random) if data and seed % 3 == 2 else data)
        try:
            use(path)
        except CortivoxError as error:
            assert "\n" not in str(error), f"seed {seed}"


def written(path, data):
    path.write_bytes(data)
    return path


def assert_sound(result):
    json.dumps(result.to_dict(), allow_nan=False, ensure_ascii=False).encode()
    assert result.confidence is None or 0 <= result.confidence <= 1
    assert all(0 <= word.start <= word.end and 0 <= word.confidence <= 1 for word in result.words)


def recognise(model, **language):
    recognizer = Recognizer(model, **language)
    assert_sound(recognizer.transcribe(SPEECH, 16000, alternatives=2))


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORTIVOX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def folder(tmp_path):
    for name, data in specimens.sphinx_files().items():
        written(tmp_path / name, data)
    return tmp_path


@pytest.fixture
def model(folder):
    ngrams = read_ngrams(written(folder / "lm", specimens.ARPA))
    return replace(load_model(folder), lexicon=LEXICON, ngrams=ngrams)


@pytest.mark.parametrize("name", list(specimens.sphinx_files()))
def test_sphinx_models(folder, model, name):
    def use(_):
        recognise(replace(load_model(folder), lexicon=LEXICON, ngrams=model.ngrams))

    if name == "mixture_weights":
        (folder / "sendump").unlink()
    path = (folder / name).replace(folder / name.removeprefix("text_"))
    fuzz(path, damage_text if name in ("feat.params", "text_mdef") else damage_bytes, use)


LANGUAGE_FILES = {
    "arpa": ("lm", specimens.ARPA, damage_text),
    "dmp": ("lm", specimens.dmp(), damage_bytes),
    "trie": ("lm", specimens.trie(), damage_bytes),
    "dictionary": ("dictionary", specimens.DICTIONARY, damage_text),
    "jsgf": ("grammar", specimens.JSGF, damage_text),
    "fsg": ("grammar", specimens.FSG, damage_text),
    "phrases": ("phrases", specimens.PHRASES, damage_text),
    "words": ("words", specimens.WORD_LIST, damage_text),
}


@pytest.mark.parametrize("search", ["viterbi", "cortical"])
@pytest.mark.parametrize("name", list(LANGUAGE_FILES))
def test_language_files(model, tmp_path, name, search):
    option, data, damage = LANGUAGE_FILES[name]
    path = written(tmp_path / f"{name}-{search}", data)
    fuzz(path, damage, lambda _: recognise(model, search=search, **{option: path}))


@pytest.mark.parametrize("name", list(specimens.KALDI))
def test_kaldi_tables(model, tmp_path, name):
    def use(_):
        for result in recognizer.transcribe_many([tmp_path], jobs=1):
            assert_sound(result) if result.error is None else result.error.encode()
        read_corpus(tmp_path)

    recognizer = Recognizer(model)
    soundfile.write(tmp_path / "a.wav", SPEECH, 16000)
    paths = {table: written(tmp_path / table, data) for table, data in specimens.KALDI.items()}
    fuzz(paths[name], damage_text, use)


class Pipe(BufferedReader):
    def seekable(self):
        return False


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", ["WAV PCM_16", "WAVEX FLOAT", "NIST PCM_16"])
def test_audio_headers(model, tmp_path, kind, piped):
    def use(path):
        assert_sound(recognizer.transcribe(Pipe(BytesIO(path.read_bytes())) if piped else path))

    recognizer, (container, encoding) = Recognizer(model), kind.split()
    soundfile.write(path := tmp_path / f"{container}-{piped}.wav", SPEECH, 16000, encoding, format=container)
    fuzz(path, damage_bytes, use)


def tiny_quantiser(n_senones):
    rng, shape = np.random.default_rng(0), NetworkShape(16, 16, 16, 1, 16)
    arrays = {"filters": np.full((1, TAPS + 2, 16), 0.1, np.float32)}
    for name, size in shape.layer_sizes(n_senones).items():
        arrays[f"{name}.weights"] = rng.integers(-99, 99, size, np.int8)
        arrays[f"{name}.scales"], arrays[f"{name}.biases"] = np.full((2, size[0]), 1e-3, np.float32)
    return Quantiser(16000, n_senones, shape, arrays)


@pytest.mark.parametrize("damage", [damage_archive, damage_bytes])
@pytest.mark.parametrize("learned", [False, True])
def test_saved_acoustic_models(model, tmp_path, learned, damage):
    quantiser = tiny_quantiser(model.phones.n_senones) if learned else None
    replace(model, quantiser=quantiser).save(path := tmp_path / f"acoustic-{learned}")
    fuzz(path, damage, recognise)


@pytest.mark.parametrize("kind", ["chain", "categorical diag", "gaussian diag", "gmm full", "semicontinuous diag"])
def test_saved_markov_models(tmp_path, kind):
    def use(path):
        loaded = type(fitted).load(path)
        assert not np.isnan(loaded.score(frames)) and np.isfinite(loaded.predict_proba(frames)).all()
        assert len(loaded.predict(frames)) == len(frames) and len(loaded.sample(3))

    rng, (emission, _, covariances) = np.random.default_rng(0), kind.partition(" ")
    is_discrete = emission in ("chain", "categorical")
    frames = rng.integers(3, size=60) if is_discrete else rng.normal(size=(60, 2))
    settings = {"emission": emission, "covariance_type": covariances, "random_state": 0}
    n_mix = 1 if is_discrete or emission == "gaussian" else 2
    fitted = (MarkovChain() if emission == "chain" else HMM(3, n_mix=n_mix, **settings)).fit(frames)
    fitted.save(tmp_path / emission)
    fuzz(tmp_path / emission, damage_archive, use)


@pytest.mark.parametrize("mode", ["gated", "fused"])
def test_saved_cortical_models(tmp_path, mode):
    def use(path):
        loaded = CBHMM.load(path)
        assert all(np.isfinite(layer.smoothed).all() for layer in loaded.beliefs(frames))
        assert not np.isnan(loaded.decode(frames).log_probability)

    frames = np.random.default_rng(0).normal(size=(9, 7))
    CBHMM(random_tree(np.random.default_rng(1), (2, 4, 7)), mode).save(tmp_path / mode)
    fuzz(tmp_path / mode, damage_archive, use)


@pytest.mark.parametrize("indptr", [[0, 2, 0, 0], [0, 1, -(2**31), 3]])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
def test_sparse_rows_out_of_order_never_reach_compiled_code(kind, indptr):
    transitions = kind(np.eye(3))
    transitions.indptr[:] = indptr
    with pytest.raises(CortivoxError, match="damaged sparse matrix"):
        forward([1, 0, 0], transitions, np.zeros((2, 3)))


@pytest.mark.parametrize(("count", "cause"), [("999999999", "more states than its rows"), ("9" * 5000, "six counts")])
def test_absurd_counts_in_a_model_definition_are_refused(folder, count, cause):
    (folder / "mdef").write_text((folder / "text_mdef").read_text().replace("32 n_state_map", f"{count} n_state_map"))
    with pytest.raises(CortivoxError, match=cause):
        load_model(folder)


def test_absurd_sizes_are_refused_before_they_take_memory():
    with pytest.raises(CortivoxError, match="n_components is 1000000, expected at most"):
        HMM(10**6).fit(np.zeros((9, 1)))
    with pytest.raises(CortivoxError, match="cannot pronounce '999"):
        Recognizer("en-us-gaussian", dictionary=Lexicon({"nine": ["N AY N"]}), phrases=["9" * 10**6])


def test_the_largest_column_number_does_not_wrap_around():
    with pytest.raises(CortivoxError, match="2147483648"):
        CBHMM([Layer([1], [[1]], columns=[2**31 - 1])]).filter(np.zeros((2, 3)))
