import os
import re
import unicodedata

import pytest

from cortivox import Grammar, GrammarError, InputError
from cortivox.models.formats import jsgf_syntax
from cortivox.models.grammar import network
from cortivox.models.words.lexicon import Lexicon
from cortivox.models.words.pronouncer import Pronouncer

PRONOUNCER = Pronouncer(Lexicon({word: ["AH"] for word in ["go", "stop", "please", "café", "да"]}))
DOUBLING = "public <r0> = <r1> <r1>;" + "".join(f"<r{i}> = <r{i + 1}> <r{i + 1}>;" for i in range(1, 60))
FSG = "FSG_BEGIN f\nNUM_STATES 2\nSTART_STATE 0\nFINAL_STATE 1\nTRANSITION 0 1 1.0 go\nFSG_END\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / next(iter(files))


def match(grammar, words):
    return grammar.compile(PRONOUNCER).match(words.split())


JSGF_ERRORS = {
    "line 2, column 7: undefined rule <b>": "public <a> = go;\n<c> = <b>;",
    "line 1, column 14: left recursion in <a>": "public <a> = <a> go | stop;",
    "line 2, column 8: left recursion in <a>": "public <a> = <b> go;\n<b> = [<a>] stop;",
    "line 1, column 17: embedded recursion in <a>": "public <a> = go <a> stop | stop;",
    "line 1, column 17: embedded recursion": "public <a> = go <a>*;",
    "line 1, column 16: expected ';', but the text ends": "public <a> = go",
    "line 2, column 5: expected ';', found '='; does the rule before": "public <a> = go\n<b> = stop;",
    "line 1, column 17: expected ')', found ';'": "public <a> = (go;",
    "line 1, column 19: expected a word, found ';'": "public <a> = go | ;",
    "line 1, column 12: expected '=', found 'go'": "public <a> go;",
    "line 1, column 1: expected a rule such as": "yes | no",
    "line 1, column 17: this tag is never closed": "public <a> = go {x;",
    "line 1, column 17: this comment is never closed": "public <a> = go /* x;",
    "line 1, column 14: this quotation is not closed": 'public <a> = "go;',
    "line 1, column 14: a weight is a number from zero up": "public <a> = /-1/ go | /2/ stop;",
    "add up to 0": "public <a> = /0/ go | /0/ stop;",
    "add up to inf": "public <a> = /1e999/ go | /1/ stop;",
    "line 2, column 1: <a> is already defined on line 1": "public <a> = go;\n<a> = stop;",
    "<NULL> cannot be defined": "public <NULL> = go;",
    "expected the header": "#JSGF V2.0; public <a> = go;",
    "has no public rule": "<a> = go;",
    "<grammar>: has no public rule": "",
    "allows no words": "public <a> = go <VOID>;",
    "line 1, column 19: '?' has nothing that can be said": "public <a> = [go] ?;",
    "cannot pronounce '中文'": "public <a> = go 中文;",
    "give the folder": "import <other.*>; public <a> = go;",
    "not the name of a grammar": "import <../secret.*>; public <a> = go;",
    "too large: written out": DOUBLING + "<r60> = go;",
    "too large: read aloud": "public <a> = " + "<b> " * 2000 + "; <b> = " + "go-" * 1000 + ";",
    "nested too deeply": "public <a> = " + "[" * 5000 + "go" + "]" * 5000 + ";",
    "the limit is 4,000,000": "public <a> = " + "go " * 2_000_000 + ";",
}


@pytest.mark.parametrize("message", JSGF_ERRORS)
def test_a_bad_jsgf_grammar_is_refused_with_place_and_cause(message):
    with pytest.raises(GrammarError, match=re.escape(message)) as caught:
        Grammar.from_jsgf(JSGF_ERRORS[message]).compile(PRONOUNCER)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("body", ["go " * 11, "go|" * 5 + "go", '"' + "go " * 11 + '"', "<b>" * 11, "[go]" * 6])
def test_a_grammar_with_too_many_words_is_refused_unparsed(body, monkeypatch):
    monkeypatch.setattr(network, "MAX_SIZE", 10)
    monkeypatch.setattr(jsgf_syntax, "_parser", None)
    with pytest.raises(GrammarError, match="too large: it has over 10 words"):
        Grammar.from_jsgf(f"<a> = {body};")


def test_comments_tags_and_weights_do_not_count_as_words(monkeypatch):
    monkeypatch.setattr(network, "MAX_SIZE", 10)
    chatter = "blah | " * 20
    text = f"/* {chatter}\n{chatter} */ public <a> = / 2 / go {{{chatter}\\}} {chatter}}}; // {chatter}"
    assert Grammar.from_jsgf(text).compile(PRONOUNCER).match(["go"]).rule == "a"


def test_a_phrase_list_with_too_many_words_is_refused_unbuilt(monkeypatch):
    monkeypatch.setattr(network, "MAX_SIZE", 3)
    assert Grammar.from_phrases(["please go", "stop"] * 5).compile(PRONOUNCER).match(["stop"])
    with pytest.raises(GrammarError, match="too large: it has over 3 words"):
        Grammar.from_phrases(["please go", "please stop"])


@pytest.mark.parametrize("read", [Grammar.read, Grammar.from_phrases])
def test_a_huge_file_is_refused_unread(tmp_path, read):
    (path := tmp_path / "film.mp4").touch()
    os.truncate(path, 500_000_000)
    with pytest.raises(InputError, match="larger than the limit of 16,000,004 bytes"):
        read(path)


def test_imports_and_qualified_names(tmp_path):
    main = """#JSGF V1.0; grammar com.shop.main;
        import <com.shared.polite.*>; import <verbs.go>;
        public <a> = [<polite.start>] <go> <main.end> | <start> <com.shared.polite.start> | <verbs.stop>;
        <end> = <NULL> {end};"""
    path = write(
        tmp_path,
        {
            "com/shop/main.gram": main,
            "com/shared/polite.gram": "grammar com.shared.polite; public <start> = <end>; <end> = please {polite};",
            "com/shop/verbs.jsgf": "import <com.shared.polite.start>; grammar;",
        },
    )
    with pytest.raises(GrammarError, match=r"verbs\.jsgf, line 1"):
        Grammar.read(path)
    write(tmp_path, {"com/shop/verbs.jsgf": "public <go> = go; public <stop> = stop;"})
    grammar = Grammar.read(path)
    assert match(grammar, "please go").tags == ("polite", "end")
    assert match(grammar, "please please") and match(grammar, "stop")
    assert match(grammar, "please") is None  # imported public rules are not alternatives


@pytest.mark.parametrize(
    ("main", "message"),
    [
        ("import <one.*>; import <two.*>; public <a> = <x>;", "<x> is ambiguous: write <one.x> or <two.x>"),
        ("import <one.hidden>; public <a> = go;", "<hidden> is not public"),
        ("import <one.*>; public <a> = <hidden>;", "undefined rule <hidden>"),
        ("import <absent.*>; public <a> = go;", "line 1, column 8: cannot find the grammar absent"),
        ("import <loop.*>; public <a> = go;", "import cycle: main.gram -> loop.gram -> main.gram"),
    ],
)
def test_bad_imports(tmp_path, main, message):
    others = {
        "one.gram": "public <x> = go; <hidden> = go;",
        "two.gram": "public <x> = stop;",
        "loop.gram": "import <main.a>;",
    }
    with pytest.raises(GrammarError, match=re.escape(message)):
        Grammar.read(write(tmp_path, {"main.gram": main, **others}))


def test_the_header_may_name_an_encoding(tmp_path):
    path = tmp_path / "g.gram"
    text = "#JSGF V1.0 ISO8859-5 ru;\ngrammar g;\npublic <a> = да;"
    for encoding in ("iso8859-5", "utf-8"):
        path.write_bytes(text.encode(encoding))
        assert match(Grammar.read(path), "да")
    path.write_bytes(text.replace("ISO8859-5", "unheard-of").encode("iso8859-5"))
    with pytest.raises(GrammarError, match="cannot be read as 'unheard-of'"):
        Grammar.read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", " \r\n\r\n", "\r"])
@pytest.mark.parametrize(
    ("read", "text"),
    [
        (Grammar.read, "#JSGF V1.0;\n// note\npublic <é> = Café {é};"),
        (Grammar.read, "# note\nfsg_begin é\nN 3\nS 0\nF 2\nT\t0 1 1 CAFÉ(2) # note\nT 1 2 1 <sil>\nFSG_END"),
        (Grammar.from_phrases, "# note\nstop\n\tCafé"),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, read, text, encoding, line_end):
    (tmp_path / "saved").write_bytes(unicodedata.normalize("NFD", text).replace("\n", line_end).encode(encoding))
    expected = match(read(write(tmp_path, {"clean": text})), "café")
    assert expected is not None
    assert match(read(tmp_path / "saved"), "café") == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 1 1.0", "0 2 1.0", "line 5, column 14: state 2 does not exist"),
        ("1.0", "1.5", "line 5, column 16: expected a probability"),
        ("1.0", "nan", "expected a probability"),
        ("0 1 1.0 go", "0 1", "expected 'TRANSITION from to probability [word]'"),
        ("NUM_STATES 2", "NUM_STATES two", "expected a whole number"),
        ("NUM_STATES 2\n", "", "NUM_STATES must come before"),
        ("FINAL_STATE 1\n", "", "has no FINAL_STATE"),
        ("TRANSITION", "ARC", "found 'ARC'"),
        ("FSG_END", "", "ends before FSG_END"),
    ],
)
def test_a_bad_fsg_is_refused_with_place_and_cause(tmp_path, old, new, message):
    with pytest.raises(GrammarError, match=re.escape(message)):
        Grammar.read(write(tmp_path, {"g.fsg": FSG.replace(old, new)}))


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        ([], "no phrases"),
        ([" "], "no phrases"),
        (["grammar g;", "public <a> = go;"], "line 2, column 1: this is a grammar"),
        (["go", 5], "line 2, column 1: a phrase must be a string"),
        (5, "found int"),
    ],
)
def test_bad_phrase_lists(phrases, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_phrases(phrases)


def test_terminal_colours_in_a_list_are_not_read_aloud(tmp_path):
    with pytest.raises(GrammarError, match="line 2, column 4: found the control character"):
        Grammar.from_phrases(write(tmp_path, {"phrases.txt": "stop\ngo \x1b[32mplease"}))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.gram: cannot be read"):
        Grammar.read(tmp_path / "absent.gram")
