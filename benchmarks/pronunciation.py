"""Pronunciation by rule, measured on dictionary words withheld from learning, and the time to compile grammars."""

import random
from collections.abc import Mapping

import click
import jiwer

from benchmarks.measure import print_table, race, timed
from cortivox.models.builtin import builtin_dictionary_path
from cortivox.models.grammar.model import Grammar
from cortivox.models.words.g2p import SpellingRules
from cortivox.models.words.lexicon import Lexicon, Pronunciation, read_lexicon
from cortivox.models.words.pronouncer import Pronouncer

Entries = Mapping[str, tuple[Pronunciation, ...]]

COMMANDS = """
public <switch> = [please] (turn | switch) (on {on} | off {off}) the <device> [in the <room>];
public <timer> = set a timer for (1 | 2 | 5 | 10 | 15 | 30) (minutes | hours);
<device> = lights | fan | heating | radio;
<room> = kitchen | hall | bedroom | living room;
"""


def withhold(lexicon: Lexicon, n_words: int) -> tuple[Lexicon, Entries]:
    """Split a dictionary at random into the part to learn from and `n_words` words with all their pronunciations."""
    entries = dict(lexicon.items())
    withheld = {word: entries.pop(word) for word in random.Random(0).sample(list(entries), n_words)}
    return Lexicon(entries), withheld


def error_rates(rules: SpellingRules, withheld: Entries) -> tuple[float, float]:
    """Return the shares of wrong phones and wrong words: the first guess against the nearest listed pronunciation."""
    n_errors = n_phones = n_wrong = 0
    for word, listed in withheld.items():
        guess = next(iter(rules.pronunciations(word)), ())
        errors, length = min((_distance(truth, guess), len(truth)) for truth in listed)
        n_errors, n_phones, n_wrong = n_errors + errors, n_phones + length, n_wrong + (errors > 0)
    return n_errors / n_phones, n_wrong / len(withheld)


def _distance(truth: Pronunciation, guess: Pronunciation) -> int:
    edits = jiwer.process_words(" ".join(truth), " ".join(guess))
    return edits.substitutions + edits.deletions + edits.insertions


def _report_rules(lexicon: Lexicon) -> None:
    rest, withheld = withhold(lexicon, len(lexicon) // 10)
    rules, learning, _ = timed(lambda: SpellingRules.learn(rest))
    phone_errors, word_errors = error_rates(rules, withheld)
    _, reading, _ = timed(lambda: [rules.pronunciations(word) for word in withheld])
    loading = race({"load": lambda: SpellingRules.cached(lexicon)})["load"].median
    print_table(
        f"Pronunciation by rule: {len(withheld):,} words withheld from {len(lexicon):,}",
        ["phone errors %", "word errors %", "learning s", "loading ms", "ms a word"],
        [[100 * phone_errors, 100 * word_errors, learning, 1000 * loading, 1000 * reading / len(withheld)]],
    )


def _report_grammars(lexicon: Lexicon) -> None:
    chance = random.Random(0)
    words = chance.sample([word for word in lexicon if word.isalpha()], 1000)
    phrases = [" ".join(chance.choices(words, k=chance.randint(2, 5))) for _ in range(10_000)]
    loop = f"public <loop> = ({' | '.join(words)})+;"
    pronouncer = Pronouncer(lexicon)
    cases = {
        "two commands": lambda: Grammar.from_jsgf(COMMANDS).compile(pronouncer),
        "loop over 1,000 words": lambda: Grammar.from_jsgf(loop).compile(pronouncer),
        "10,000 phrases of 2 to 5 words": lambda: Grammar.from_phrases(phrases).compile(pronouncer),
    }
    timings = race(cases, rounds=3)
    rows = [[name, 1000 * timings[name].median, len(build().automaton.labels)] for name, build in cases.items()]
    print_table("From grammar text to word automaton", ["grammar", "CPU ms", "arcs"], rows)


@click.command(help=__doc__)
def command() -> None:
    lexicon = read_lexicon(builtin_dictionary_path())
    _report_rules(lexicon)
    _report_grammars(lexicon)
