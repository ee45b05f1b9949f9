"""Building and loading n-gram models, beside KenLM and PocketSphinx."""

import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.measure import in_own_process, machine, peak_megabytes, print_table, timed
from cortivox.cli.options import EXISTING_FILE
from cortivox.engine.language_model import build_lm, read_sentences
from cortivox.models.builtin import builtin_dictionary_path, builtin_lm_path
from cortivox.models.ngram.model import NGramModel, read_ngrams
from cortivox.models.ngram.perplexity import perplexity
from cortivox.models.ngram.sentences import Sentences
from cortivox.models.ngram.trie import split_keys
from cortivox.models.words.lexicon import read_lexicon

_HELD_OUT_EVERY = 200  # lines
_WORDS_PER_LINE = 16


@click.command()
@click.option(
    "--text", type=EXISTING_FILE, help="English text to build from; default: random words with Zipf's frequencies."
)
@click.option("--words", "n_words", default=10_000_000, show_default=True, help="The length of the random text.")
def command(text: Path | None, n_words: int) -> None:
    """Build a trigram model, check it, and time the readers. KenLM takes part if it is installed."""
    lines = text.read_text(encoding="utf-8").splitlines() if text else _random_lines(n_words)
    click.echo(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test.txt").write_text("\n".join(lines[::_HELD_OUT_EVERY]), encoding="utf-8")
        del lines[::_HELD_OUT_EVERY]
        (folder / "train.txt").write_text("\n".join(lines), encoding="utf-8")
        size = sum(len(line.split()) for line in lines)
        _measure_building(folder, f"{size:,} words of {text.name if text else 'random text'}")
        _compare_loading(folder)


def _random_lines(n_words: int) -> list[str]:
    """Return lines of dictionary words. Drawn independently, they have more distinct n-grams than real text."""
    random = np.random.default_rng(0)
    words = random.permutation(
        np.array([word for word in read_lexicon(builtin_dictionary_path()) if word.isalpha()], object)
    )
    frequencies = 1 / np.arange(1, len(words) + 1) ** 1.2
    drawn = random.choice(words, (n_words // _WORDS_PER_LINE, _WORDS_PER_LINE), p=frequencies / frequencies.sum())
    return [" ".join(line).capitalize() + "." for line in drawn]


def _measure_building(folder: Path, title: str) -> None:
    arpa = folder / "model.arpa"
    build_lm(folder / "test.txt").write_arpa(arpa)  # compiles the writer
    cpu, wall, peak = in_own_process(_build, folder / "train.txt", arpa)
    model, test = read_ngrams(arpa), read_sentences(folder / "test.txt")
    rows = [
        ["CPU seconds, text to ARPA file", cpu],
        ["wall seconds", wall],
        ["peak MB", peak],
        ["n-grams", f"{sum(model.counts):,}"],
        ["largest error in any history's sum", f"{_largest_sum_error(model):.0e}"],
        ["held-out perplexity", f"{perplexity(model, test).value:.3f}"],
        ["the same by KenLM", _kenlm_perplexity(arpa, test)],
    ]
    print_table(f"A trigram model of {title}", ["", "Cortivox"], rows)


def _build(text: Path, arpa: Path) -> tuple[float, float, float]:
    _, cpu, wall = timed(lambda: build_lm(text).write_arpa(arpa))
    return cpu, wall, peak_megabytes()


def _spoken_text(sentences: Sentences) -> str:
    marked = " ".join(np.array(sentences.words, object)[sentences.word_ids]) + " "
    return marked.replace("<s> ", "").replace(" </s> ", "\n")


def _largest_sum_error(model: NGramModel) -> float:
    """Return how far from one the probabilities after any history sum: the listed ones and all that back off."""
    is_predicted = np.array(model.words) != "<s>"
    unigrams, *levels = model.levels
    totals = np.zeros(len(model.keys))
    totals[0] = np.exp(model.log_probs[unigrams][is_predicted], dtype=np.float64).sum()
    for shorter, level in zip(model.levels, levels, strict=False):
        histories, last_words = split_keys(model.keys[level], len(model.words))
        backed_off, _ = model.advance(model.suffixes[histories], last_words)
        listed, replaced = (
            np.bincount(histories, np.exp(log_probs, dtype=np.float64), shorter.stop)[shorter]
            for log_probs in (model.log_probs[level], backed_off)
        )
        totals[shorter] = listed + np.exp(model.backoffs[shorter]) * (totals[model.suffixes[shorter]] - replaced)
    return float(np.abs(totals[: model.levels[-1].start] - 1).max())


def _kenlm_perplexity(arpa: Path, test: Sentences) -> str | None:
    if not find_spec("kenlm"):
        return None
    model = _load_with_kenlm(arpa)
    total = sum(map(model.score, _spoken_text(test).splitlines()))
    return f"{10 ** (-total / (test.n_words + test.n_sentences)):.3f}"


def _compare_loading(folder: Path) -> None:
    arpa = folder / "builtin.arpa"
    read_ngrams(builtin_lm_path()).write_arpa(arpa)
    tasks = {
        "Cortivox: trie, and its automaton": (_load_automaton, builtin_lm_path()),
        "PocketSphinx: trie": (_load_with_pocketsphinx, builtin_lm_path()),
        "Cortivox: ARPA, and its automaton": (_load_automaton, arpa),
        "PocketSphinx: ARPA": (_load_with_pocketsphinx, arpa),
        **({"KenLM: ARPA": (_load_with_kenlm, arpa)} if find_spec("kenlm") else {}),
        "Cortivox: cached dictionary": (read_lexicon, builtin_dictionary_path()),
    }
    rows = [[name, *in_own_process(_cost, *task)] for name, task in tasks.items()]
    print_table("Loading the built-in English model", ["", "CPU s", "peak MB"], rows)


def _cost(load: Callable[[Path], object], path: Path) -> tuple[float, float]:
    return timed(lambda: load(path))[1], peak_megabytes()


def _load_automaton(path: Path) -> object:
    return read_ngrams(path).automaton()


def _load_with_pocketsphinx(path: Path) -> object:
    import pocketsphinx

    return pocketsphinx.NGramModel.readfile(str(path))


def _load_with_kenlm(path: Path) -> Any:
    import kenlm

    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), config)
