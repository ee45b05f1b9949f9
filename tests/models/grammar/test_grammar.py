import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cortivox import Grammar, GrammarError
from cortivox.models.grammar.network import Match
from cortivox.models.words.lexicon import Lexicon
from cortivox.models.words.pronouncer import Pronouncer

LONGEST = 4
SENTENCES = [words for length in range(LONGEST + 1) for words in itertools.product("abc", repeat=length)]


class EveryWord(Lexicon):
    """Lists every word of letters, so that no test waits for rules to be learned."""

    def pronunciations(self, word):
        return (("AH",),) if word.replace("'", "").isalpha() else ()


PRONOUNCER = Pronouncer(EveryWord({"a": ["AH"]}))


def spoken(text):
    return Grammar.from_jsgf(text).compile(PRONOUNCER)


def weight_of(automaton, words):
    scores = {automaton.start: 0.0}
    arcs = list(zip(automaton.sources, automaton.labels, automaton.targets, automaton.log_probs, strict=True))
    for word in words:
        before, scores = scores, {}
        for source, label, target, log_prob in arcs:
            if source in before and automaton.words[label] == word:
                scores[target] = max(scores.get(target, -math.inf), before[source] + log_prob)
    return max((score + automaton.finals[history] for history, score in scores.items()), default=-math.inf)


def assert_language(grammar, expected):
    if not any(expected):
        with pytest.raises(GrammarError, match="allows no words"):
            grammar.compile(PRONOUNCER)
        return
    compiled = grammar.compile(PRONOUNCER)
    for words in SENTENCES:
        assert weight_of(compiled.automaton, words) == pytest.approx(expected.get(words, -math.inf), abs=1e-4), words
        assert (compiled.match(words) is not None) == (words in expected)
    assert_no_dead_states(compiled.automaton)


def assert_no_dead_states(automaton):
    reached = np.arange(len(automaton.finals)) == automaton.start
    can_end = np.isfinite(automaton.finals)
    for _ in automaton.finals:
        reached[automaton.targets[reached[automaton.sources]]] = True
        can_end[automaton.sources[can_end[automaton.targets]]] = True
    assert reached.all() and can_end.all()


# The oracle: an expression is its JSGF text and a function from the rules' languages to its own. A language maps
# each sentence of up to LONGEST words to its best weight.
def union(*languages):
    merged = {}
    for words, weight in itertools.chain(*(language.items() for language in languages)):
        merged[words] = max(weight, merged.get(words, -math.inf))
    return merged


def product(first, second):
    return union(*({a + b: x + y for b, y in second.items() if len(a + b) <= LONGEST} for a, x in first.items()))


def repeated(language):
    result = language
    for _ in range(LONGEST):
        result = union(result, product(result, language))
    return result


def weighted(language, probability):
    return {words: weight + math.log(probability) for words, weight in language.items()}


def series(first, second):
    return f"({first[0]} {second[0]})", lambda rules: product(first[1](rules), second[1](rules))


def choice(options):
    total = sum(weight for weight, _ in options)
    text = " | ".join(f"/{weight}/ {option[0]}" for weight, option in options)
    return f"({text})", lambda rules: union(*(weighted(option[1](rules), weight / total) for weight, option in options))


def decorated(body, form):
    meanings = {
        "[%s]": lambda language: union(language, {(): 0.0}),
        "%s+": repeated,
        "%s*": lambda language: union(repeated(language), {(): 0.0}),
        "%s {tag}": lambda language: language,
    }
    return form % body[0], lambda rules: meanings[form](body[1](rules))


def word(letter):
    return letter, lambda rules: {(letter,): 0.0}


def reference(name):
    return f"<{name}>", lambda rules: rules[name]


def expressions(*names):
    leaves = st.sampled_from([*map(word, "abcabc"), *map(reference, ["NULL", "VOID", *names])])
    return st.recursive(
        leaves,
        lambda inner: (
            st.builds(series, inner, inner)
            | st.builds(choice, st.lists(st.tuples(st.integers(1, 3), inner), min_size=2, max_size=3))
            | st.builds(decorated, inner, st.sampled_from(["[%s]", "%s+", "%s*", "%s {tag}"]))
        ),
        max_leaves=7,
    )


def ending_in(*names):
    """A rule body that may end in one of these rules, after at least one word."""
    call = st.sampled_from(names).map(reference)
    tail = st.builds(series, st.sampled_from("abc").map(word), call | st.builds(decorated, call, st.just("%s {tag}")))
    return st.builds(lambda base, more: choice([(1, base), (2, more)]), expressions("leaf"), tail)


@settings(max_examples=150)
@given(expressions("leaf", "x", "y"), expressions(), ending_in("x", "y"), ending_in("x", "y"))
def test_jsgf_accepts_exactly_its_language_with_its_weights(top, leaf, x, y):
    top = choice([(1, top), (1, word("c"))])  # so that some sentence is short enough for the oracle to see
    bodies = {"top": top, "leaf": leaf, "x": x, "y": y}
    rules = {name: {} for name in bodies} | {"NULL": {(): 0.0}, "VOID": {}}
    for _ in range(LONGEST + 3):
        rules |= {name: body[1](rules) for name, body in bodies.items()}
    text = "public " + "\n".join(f"<{name}> = {body[0]};" for name, body in bodies.items())
    assert_language(Grammar.from_jsgf(text), rules["top"])


STATES = st.integers(0, 4)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(STATES, STATES, st.sampled_from([1, 0.5, 0.1]), st.sampled_from(["a", "b", "", ""])), max_size=14
    ),
    STATES,
)
def test_fsg_accepts_exactly_its_language_with_its_weights(tmp_path_factory, transitions, final):
    reaching = [{(): 0.0}, {}, {}, {}, {}]
    for _ in range(5 * (LONGEST + 1)):
        for source, target, probability, label in transitions:
            step = {tuple(label): math.log(probability)}
            reaching[target] = union(reaching[target], product(reaching[source], step))
    path = tmp_path_factory.getbasetemp() / "random.fsg"
    lines = ["TRANSITION {} {} {} {}".format(*transition) for transition in transitions]
    path.write_text(
        "\n".join(["FSG_BEGIN f", "NUM_STATES 5", "START_STATE 0", f"FINAL_STATE {final}", *lines, "FSG_END"])
    )
    assert_language(Grammar.read(path), reaching[final])


@given(st.sets(st.sampled_from(SENTENCES[1:]), min_size=1, max_size=20))
def test_a_phrase_list_accepts_whole_phrases_only(phrases):
    grammar = Grammar.from_phrases(sorted(map(" ".join, phrases)))
    assert_language(grammar, dict.fromkeys(phrases, -math.log(len(phrases))))
    automaton = grammar.compile(PRONOUNCER).automaton
    assert len(set(zip(automaton.sources, automaton.labels, strict=True))) == len(automaton.sources)  # shared prefixes


def test_a_match_gives_the_phrase_as_written():
    compiled = Grammar.from_phrases(["Call Dr. O’Neil!", "Pay $5", "million", "Stop", "stop."]).compile(PRONOUNCER)
    assert compiled.match(["call", "doctor", "o'neil"]) == Match(phrase="Call Dr. O’Neil!")
    assert compiled.match(["pay", "five", "dollars"]).phrase == "Pay $5"
    assert compiled.match(["stop"]).phrase == "Stop"
    assert compiled.match(["pay"]) is None


def test_all_public_rules_are_alternatives():
    compiled = spoken("public <a> = (please | kindly)*; public <b> = [thanks]; <c> = never;")
    assert compiled.match(["kindly", "please"]).rule == "a"
    assert compiled.match(["thanks"]).rule == "b"
    assert compiled.match(["never"]) is None
    assert compiled.match(["please", "thanks"]) is None


def test_weights_are_normalised_and_zero_forbids():
    automaton = spoken("public <a> = /10/ yes | / 1.0f / no | /0/ maybe;").automaton
    assert math.exp(weight_of(automaton, ["yes"])) == pytest.approx(10 / 11)
    assert math.exp(weight_of(automaton, ["no"])) == pytest.approx(1 / 11)
    assert "maybe" not in automaton.words


def test_tags_come_in_spoken_order_inner_first():
    compiled = spoken(r"public <a> = (<d> {digit})+ {all} [now {hurry}] {a \} b}; <d> = one {1} | two {2};")
    assert compiled.match(["two", "one"]).tags == ("2", "digit", "1", "digit", "all", "a } b")
    assert compiled.match(["one", "now"]).tags == ("1", "digit", "all", "hurry", "a } b")


def test_the_likeliest_path_gives_the_tags_and_then_the_first_written():
    assert spoken("public <a> = /1/ go {rare} | /5/ go {usual};").match(["go"]).tags == ("usual",)
    assert spoken("public <a> = ((go)) {x} | go {y};").match(["go"]).tags == ("x",)
    assert spoken("public <a> = <c>; public <b> = go; <c> = go;").match(["go"]).rule == "a"


def test_tokens_pass_through_the_text_layer():
    compiled = spoken('public <a> = /* note */ "New York" $5 million public grammar // more\n | and/or 101;')
    assert compiled.match(["new", "york", "five", "million", "dollars", "public", "grammar"])
    assert compiled.match(["and", "or", "one", "oh", "one"]) and compiled.match(
        ["and", "or", "a", "hundred", "and", "one"]
    )


def names(count):
    return ["".join(letters) for letters in itertools.islice(itertools.product("abcdefghij", repeat=4), count)]


@pytest.mark.parametrize("form", ["{0}", "{0} {{{0}}}", "{0} [x{0}]", "[x{0}] {0}", "{0}+", "{0} <a>"])
def test_a_loop_over_many_words_stays_linear(form):
    body = " | ".join(form.format(name) for name in names(1000))
    text = f"public <a> = {body} | stop;" if "<a>" in form else f"public <a> = ({body})+;"
    assert len(spoken(text).automaton.sources) <= 8000


def test_rules_that_all_lead_to_each_other_are_written_out_once():
    rules = [f"<r{i}> = stop | " + " | ".join(f"{names(30)[j]} <r{j}>" for j in range(30)) + ";" for i in range(30)]
    assert len(spoken("public " + "\n".join(rules)).automaton.sources) < 1000


def test_grammars_pickle():
    grammar = pickle.loads(pickle.dumps(Grammar.from_jsgf("public <a> = go {x} <a> | stop;")))
    compiled = pickle.loads(pickle.dumps(grammar.compile(PRONOUNCER)))
    assert compiled.match(["go", "go", "stop"]) == Match("a", ("x", "x"), slots={"x": "go"})


@pytest.mark.parametrize(
    ("name", "words", "rule"),
    [
        ("goforward/goforward.gram", "go forward ten meters", "move"),
        ("goforward/goforward.gram", "go backward two", "move2"),
        ("goforward/goforward.fsg", "go forward ten meters", "turtle"),
        ("tidigits/lm/tidigits.fsg", "two nine oh", "digits"),
        ("tdt_sc_8k/lm/check.gram", "砸 自己 的 脚", "g"),
    ],
)
def test_the_sphinx_grammars_load(shared_data, name, words, rule):
    compiled = Grammar.read(shared_data / "sphinx-models" / name).compile(PRONOUNCER)
    assert compiled.match(words.split()).rule == rule
    assert weight_of(compiled.automaton, words.split()) > -math.inf
