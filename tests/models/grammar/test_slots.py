import pytest

from cortivox import Grammar, GrammarError
from tests.models.grammar.test_grammar import PRONOUNCER, spoken


@pytest.mark.parametrize(
    ("rules", "said", "slots"),
    [
        ("go to the <r> {room} now; <r> = hall | living room", "go to the living room now", {"room": "living room"}),
        ("lounge {room=living} | hall {room:entrance}", "lounge", {"room": "living"}),
        ("lounge {room=living} | hall { room : front hall }", "hall", {"room": "front hall"}),
        ("at noon {time=12:00}", "at noon", {"time": "12:00"}),
        ("turn off {state}", "turn off", {"state": "off"}),
        ("get ([very] hot {heat} tea) {what} now", "get very hot tea now", {"heat": "hot", "what": "very hot tea"}),
        ("say (a | b)+ {all} (c {each} | d {each})+", "say a b a c d", {"all": "a b a", "each": "d"}),
        ("go [now] {when} <NULL> {speed=slow} on {}", "go on", {"speed": "slow"}),
        ("<l> {list} stop {end}; <l> = a [and <l>]", "a and a and a stop", {"list": "a and a and a", "end": "stop"}),
        ("<n> {x} by <n> {y}; <n> = (1..100)", "twenty one by a hundred", {"x": 21, "y": 100}),
        ("dim to 0..100,25{level} [percent]", "dim to zero percent", {"level": 0}),
        ("(-5..5) {degrees}", "minus three", {"degrees": -3}),
        ("((1..9) minutes) {span}", "five minutes", {"span": "five minutes"}),
        ("(up to ten | 1..9) {count}", "up to ten", {"count": "up to ten"}),
        ("room 12 {number}", "room twelve", {"number": "twelve"}),
        ('call "[UNK]" {name} now', "call [unk] now", {"name": "[unk]"}),
    ],
)  # fmt: skip
def test_slots_hold_what_the_tagged_item_matched(rules, said, slots):
    assert spoken(f"public <a> = {rules};").match(said.split()).slots == slots


def test_tags_stay_as_they_are_written():
    match = spoken("public <a> = lounge {room=living} (1..3) { level };").match(["lounge", "two"])
    assert (match.tags, match.slots) == (("room=living", " level "), {"room": "living", "level": 2})


def test_a_range_holds_its_numbers_and_no_others():
    compiled = spoken("public <a> = (10..30,10) {n};")
    said = ["nine", "ten", "eleven", "twenty", "thirty", "forty", "ten thirty"]
    assert [text for text in said if compiled.match(text.split())] == ["ten", "twenty", "thirty"]


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        ("9..1", "counts up"),
        ("1..9,0", "counts up"),
        ("1 .. 9", "no spaces"),
        ("1..999999999999", "the limit is 20,000"),
    ],
)
def test_a_bad_range_is_refused_with_its_place(numbers, cause):
    with pytest.raises(GrammarError, match=f"line 1, column 15: .*{cause}"):
        Grammar.from_jsgf(f"public <a> = ({numbers});")


def test_a_quotation_may_hold_a_quotation_mark():
    assert spoken(r'public <a> = "12\" pizza" | "a \\" b;').match(["twelve", "pizza"])


def test_unk_in_a_phrase_list_is_the_word_for_any_speech():
    compiled = Grammar.from_phrases(["stop", "[unk]", "play [unk] loudly"]).compile(PRONOUNCER)
    assert set(compiled.automaton.words) == {"stop", "[unk]", "play", "loudly"}
    assert compiled.match(["play", "[unk]", "loudly"]).phrase == "play [unk] loudly"
