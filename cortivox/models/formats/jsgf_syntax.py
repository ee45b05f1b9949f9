"""The syntax of one file in the JSpeech Grammar Format, version 1.0."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from cortivox.errors import GrammarError
from cortivox.models.grammar.network import Place, check_length, check_size, quoted
from cortivox.models.grammar.rules import Choice, Node, Number, Reference, Repeat, Rule, Series, Tagged, Words

MAX_RANGE = 20_000  # numbers

_SYNTAX = r"""
start: [HEADER ";"] ["grammar" WORD ";"] (import_ | rule)*
import_: "import" RULE_NAME ";"
rule: [PUBLIC] RULE_NAME "=" choice ";"
choice: series ("|" series)*
series: [WEIGHT] _item+
_item: WORD | QUOTED | RULE_NAME | group | optional | suffixed
group: "(" choice ")"
optional: "[" choice "]"
suffixed: _item (STAR | PLUS | TAG)

HEADER.2: /#JSGF[^;\n]*/i
PUBLIC: "public"
STAR: "*"
PLUS: "+"
RULE_NAME: /<[^<>\s]+>/
WEIGHT: /\/[^\/*\n][^\/\n]*\//
TAG: /\{(?:[^\\}]|\\.)*\}/s
QUOTED: /"(?:[^"\\\n]|\\.)*"/
WORD: /[^\s;=|*+<>()\[\]{}"\/](?:[^\s;=|*+<>()\[\]{}"\/]|\/(?![\/*]))*/
%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*.*?\*\//s
"""

# What counts towards a grammar's size is captured; comments, tags and weights are passed over, closed or not.
_PART = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z) | /[^/\n]*/? | \{(?:[^\\}]|\\.)*+\}? | <[^<>\s]*>\s*=
      | "(?P<quoted>(?:[^\\"\n]|\\.)*+)"?
      | (?P<single>[|*+\[] | [^\s;=|*+()\[\]{}"/](?:[^\s;=|*+<()\[\]{}"/]|/(?![/*]))*+)""",
    re.VERBOSE | re.DOTALL,
)

_RANGE = re.compile(r"(-?\d{1,15})\.\.(-?\d{1,15})(?:,(\d{1,15}))?")
_SPACED_RANGE = re.compile(r"\d\s+\.\.\s*-?\d|\d\.\.\s+-?\d")

_UNCLOSED = {
    "/*": "this comment is never closed",
    "/": "a weight is a number between slashes, as in /10/",
    "{": "this tag is never closed",
    '"': "this quotation is not closed on its line",
    "<": "a rule name stands between < and >, without spaces",
}
# Of all that could come next, the first of these is most likely what was forgotten.
_EXPECTED = {
    "EQUAL": "'='", "RPAR": "')'", "RSQB": "']'", "SEMICOLON": "';'", "PUBLIC": "a rule such as 'public <name> = ...;'",
    "WORD": "a word", "RULE_NAME": "a rule name such as <name>",
}  # fmt: skip


@dataclass
class JsgfFile:
    """One file's declarations. The names in `imports` and `references` are not resolved yet."""

    source: str
    name: str | None = None
    rules: dict[str, Rule] = field(default_factory=dict)
    imports: list[tuple[str, Place]] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)


def parse_jsgf(text: str, source: str) -> JsgfFile:
    """Parse JSGF text. The header and the grammar's name may be left out."""
    check_length(len(text), source)
    check_size(_count_parts(text), source)
    text = unicodedata.normalize("NFC", text)
    try:
        tree = _parser().parse(text)
    except UnexpectedCharacters as error:
        raise _character_error(error, text, source) from None
    except UnexpectedToken as error:
        raise _token_error(error, source) from None
    return _Builder(source).build(tree)


def _count_parts(text: str) -> int:
    """Count words and operators, many times faster than parsing does."""
    return sum(1 if part["single"] else len((part["quoted"] or "").split()) for part in _PART.finditer(text))


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


def _character_error(error: UnexpectedCharacters, text: str, source: str) -> GrammarError:
    causes = (cause for opening, cause in _UNCLOSED.items() if text.startswith(opening, error.pos_in_stream))
    return Place(source, error.line, error.column).error(next(causes, f"unexpected {quoted(error.char)}"))


def _token_error(error: UnexpectedToken, source: str) -> GrammarError:
    token = error.token
    accepted = error.accepts or error.expected
    expected = next(description for name, description in _EXPECTED.items() if name in accepted)
    if token.type == "$END":
        return Place(source, token.end_line, token.end_column).error(f"expected {expected}, but the text ends")
    hint = "; does the rule before this one lack its ';'?" if token == "=" and "SEMICOLON" in accepted else ""
    return Place(source, token.line, token.column).error(f"expected {expected}, found {quoted(str(token))}{hint}")


class _Builder:
    """Turns a parse tree into rules. Each method is named after the part of the syntax that it builds."""

    def __init__(self, source: str) -> None:
        self._file = JsgfFile(source)
        self._n_numbers = 0

    def build(self, tree: Tree) -> JsgfFile:
        # Children come before their parents, without recursion, so no depth of brackets can exhaust the stack.
        built: dict[int, Any] = {}
        for subtree in _children_first(tree):
            children = [built.pop(id(child)) if isinstance(child, Tree) else child for child in subtree.children]
            built[id(subtree)] = getattr(self, subtree.data)(*children)
        return self._file

    def start(self, header: Token | None, name: Token | None, *_: None) -> None:
        if header and not re.fullmatch(r"#JSGF(\s*V?1(\.0)?(\s.*)?)?\s*", header, re.IGNORECASE):
            raise self._place(header).error(f"expected the header '#JSGF V1.0;', found {quoted(str(header))}")
        self._file.name = str(name) if name else None

    def import_(self, name: Token) -> None:
        self._file.imports.append((name[1:-1], self._place(name)))

    def rule(self, public: Token | None, token: Token, body: Node) -> None:
        name, place = token[1:-1], self._place(token)
        if name in ("NULL", "VOID") or "." in name:
            raise place.error(f"<{name}> cannot be defined: NULL, VOID and names with a dot are reserved")
        if earlier := self._file.rules.get(name):
            raise place.error(f"<{name}> is already defined on line {earlier.place.line}")
        self._file.rules[name] = Rule(name, public is not None, body, place)

    def choice(self, *weighted: tuple[float, Node]) -> Node:
        place, total = weighted[0][1].place, sum(weight for weight, _ in weighted)
        if not 0 < total < math.inf:
            raise place.error(f"the weights of these alternatives add up to {total:g}")
        if len(weighted) == 1:
            return weighted[0][1]
        alternatives = tuple((math.log(weight) - math.log(total), node) for weight, node in weighted if weight)
        return Node(Choice(alternatives), place)

    def series(self, weight: Token | None, *items: Token | Node) -> tuple[float, Node]:
        nodes = [self._node(item) for item in items]
        if _SPACED_RANGE.search(" ".join(item for item in items if isinstance(item, Token) and item.type == "WORD")):
            raise nodes[0].place.error("a range has no spaces, as in (1..100)")
        parts = _join_words([node for node in nodes if not _is_null(node)])
        return self._weight(weight), parts[0] if len(parts) == 1 else Node(Series(tuple(parts)), nodes[0].place)

    def group(self, body: Node) -> Node:
        return body

    def optional(self, body: Node) -> Node:
        return Node(Choice(((0.0, body), (0.0, Node(Series(()), body.place)))), body.place)

    def suffixed(self, item: Token | Node, suffix: Token) -> Node:
        body = self._node(item)
        if suffix.type == "TAG":
            return Node(Tagged(body, _unescape(suffix)), body.place)
        repeated = Node(Repeat(body), body.place)
        return self.optional(repeated) if suffix.type == "STAR" else repeated

    def _node(self, item: Token | Node) -> Node:
        if isinstance(item, Node):
            return item
        place = self._place(item)
        if item.type == "WORD" and (limits := _RANGE.fullmatch(item)):
            return self._range(*map(int, limits.groups("1")), place=place)
        if item.type != "RULE_NAME":
            return Node(Words(_unescape(item) if item.type == "QUOTED" else str(item)), place)
        if item in ("<NULL>", "<VOID>"):
            return Node(Series(()) if item == "<NULL>" else Choice(()), place)
        self._file.references.append(Reference(item[1:-1], place))
        return Node(self._file.references[-1], place)

    def _range(self, first: int, last: int, step: int, *, place: Place) -> Node:
        if first > last or not step:
            raise place.error("a range counts up from its first number to its last, as in (1..100) or (0..100,5)")
        numbers = range(first, last + 1, step)
        if len(numbers) > MAX_RANGE:
            raise place.error(f"this range has {len(numbers):,} numbers; the limit is {MAX_RANGE:,}")
        self._n_numbers += len(numbers)
        check_size(self._n_numbers, self._file.source)
        return Node(Choice(tuple((-math.log(len(numbers)), Node(Number(n), place)) for n in numbers)), place)

    def _weight(self, token: Token | None) -> float:
        if token is None:
            return 1.0
        number = re.fullmatch(r"/\s*\+?((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)[fd]?\s*/", token, re.IGNORECASE)
        if not number:
            raise self._place(token).error(f"a weight is a number from zero up, as in /0.5/, not {quoted(str(token))}")
        return float(number[1])

    def _place(self, token: Token) -> Place:
        return Place(self._file.source, token.line or 1, token.column or 1)


def _children_first(tree: Tree) -> list[Tree]:
    pending, visited = [tree], []
    while pending:
        visited.append(pending.pop())
        pending.extend(child for child in visited[-1].children if isinstance(child, Tree))
    return visited[::-1]


def _is_null(node: Node) -> bool:
    return isinstance(node.expression, Series) and not node.expression.parts


def _join_words(nodes: list[Node]) -> list[Node]:
    """Make one text of neighbouring words, since "$5 million" is not read one token at a time."""
    joined: list[Node] = []
    for are_words, group in groupby(nodes, key=lambda node: isinstance(node.expression, Words)):
        run: list[Any] = list(group)
        joined += [Node(Words(" ".join(node.expression.text for node in run)), run[0].place)] if are_words else run
    return joined


def _unescape(token: Token) -> str:
    return re.sub(r'\\([\\"{}])', r"\1", token[1:-1])
