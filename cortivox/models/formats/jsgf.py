"""JSGF grammars: encodings, imports and the resolution of rule names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cortivox.errors import GrammarError, InputError
from cortivox.files import PathLike, decode_text, read_bytes
from cortivox.models.formats.jsgf_syntax import JsgfFile, parse_jsgf
from cortivox.models.grammar.network import MAX_FILE_BYTES, Network, Place, quoted
from cortivox.models.grammar.rules import Reference, Rule, write_out

MAX_IMPORT_DEPTH = 50
SUFFIXES = (".gram", ".jsgf", ".jgram")

_LONGEST_NAME = 200  # with a suffix, it must fit in the name of a file
_DECLARED_ENCODING = re.compile(rb"\s*#JSGF\s+\S+\s+([\w-]+)", re.IGNORECASE)
_GRAMMAR_NAME = re.compile(r"[\w$-]{1,100}(\.[\w$-]{1,100})*")


def read_grammar_text(path: PathLike) -> str:
    """Return a grammar's text. Editors do not update the header, so its encoding counts only if Unicode fails."""
    data, source = read_bytes(path, MAX_FILE_BYTES), os.fspath(path)
    try:
        return decode_text(data, source)
    except InputError:
        if not (declared := _DECLARED_ENCODING.match(data)):
            raise
    encoding = declared[1].decode()
    try:
        return decode_text(data.decode(encoding).encode(), source)
    except (LookupError, UnicodeError):
        place = Place(source, 1, declared.start(1) + 1)
        raise place.error(f"the file cannot be read as {quoted(encoding)}; save it as UTF-8") from None


def jsgf_network(text: str, source: str, folder: Path | None) -> Network:
    """Read JSGF text, looking for the grammars that it imports from `folder`."""
    grammar = parse_jsgf(text, source)
    _Linker().link(grammar, folder)
    public_rules = [rule for rule in grammar.rules.values() if rule.is_public]
    if not public_rules:
        raise GrammarError(f"{source}: has no public rule; write one as 'public <name> = yes | no;'")
    return write_out(public_rules, source)


class _Linker:
    """Points every reference at its rule, reading each imported file once."""

    def __init__(self) -> None:
        self._linked: dict[Path, JsgfFile] = {}
        self._importing: list[JsgfFile] = []

    def link(self, grammar: JsgfFile, folder: Path | None) -> None:
        self._importing.append(grammar)
        imported = self._imported_names(grammar, folder)
        for reference in grammar.references:
            reference.rule = self._resolve(reference, grammar, imported, folder)
        self._importing.pop()

    def _imported_names(self, grammar: JsgfFile, folder: Path | None) -> dict[str, dict[Rule, str]]:
        """Map each name by which imported rules may be called to those rules and their full names."""
        names: dict[str, dict[Rule, str]] = {}
        for full_name, place in grammar.imports:
            home, _, wanted = full_name.rpartition(".")
            if not home:
                raise place.error(f"an import names a grammar and a rule, as in <{wanted}.rule> or <{wanted}.*>")
            other = self._load(home, place, folder)
            rules = [rule for rule in other.rules.values() if rule.is_public]
            for rule in rules if wanted == "*" else [_public_rule(other, wanted, place)]:
                for name in (rule.name, f"{_last_part(home)}.{rule.name}"):
                    names.setdefault(name, {})[rule] = f"<{home}.{rule.name}>"
        return names

    def _resolve(
        self, reference: Reference, grammar: JsgfFile, imported: dict[str, dict[Rule, str]], folder: Path | None
    ) -> Rule:
        home, _, name = reference.name.rpartition(".")
        is_local = home in ("", grammar.name, _last_part(grammar.name or ""))
        if is_local and name in grammar.rules:
            return grammar.rules[name]
        candidates = imported.get(reference.name, {})
        if len(candidates) > 1:
            raise reference.place.error(f"<{reference.name}> is ambiguous: write {' or '.join(candidates.values())}")
        if candidates:
            return next(iter(candidates))
        if is_local:
            raise reference.place.error(f"undefined rule <{reference.name}>")
        return _public_rule(self._load(home, reference.place, folder), name, reference.place)

    def _load(self, name: str, place: Place, folder: Path | None) -> JsgfFile:
        path = _find(name, self._importing[-1].name, place, folder)
        identity = path.resolve()
        if identity not in self._linked:
            chain = [grammar.source for grammar in self._importing]
            if identity in (Path(source).resolve() for source in chain):
                raise place.error("import cycle: " + " -> ".join(Path(source).name for source in [*chain, str(path)]))
            if len(chain) > MAX_IMPORT_DEPTH:
                raise place.error(f"imports are nested too deeply: the limit is {MAX_IMPORT_DEPTH} files")
            grammar = parse_jsgf(read_grammar_text(path), str(path))
            self.link(grammar, path.parent)
            self._linked[identity] = grammar
        return self._linked[identity]


def _find(name: str, importer: str | None, place: Place, folder: Path | None) -> Path:
    if len(name) > _LONGEST_NAME or not _GRAMMAR_NAME.fullmatch(name):
        raise place.error(f"{quoted(name)} is not the name of a grammar")
    if folder is None:
        raise place.error(f"cannot import {name}: this grammar is not a file, so give the folder to import from")
    for stem in _places_to_look(name, importer or "", folder):
        for suffix in SUFFIXES:
            if os.path.isfile(path := stem.with_name(stem.name + suffix)):  # noqa: PTH113 (this one never raises)
                return path
    raise place.error(f"cannot find the grammar {name}: expected {_last_part(name)}.gram or .jsgf in {folder}")


def _places_to_look(name: str, importer: str, folder: Path) -> Iterator[Path]:
    yield folder.joinpath(*name.split("."))
    package, folders = tuple(importer.split(".")[:-1]), folder.resolve().parts
    if package and folders[-len(package) :] == package:  # the importer lies in a tree of packages
        yield Path(*folders[: -len(package)], *name.split("."))
    yield folder / name
    yield folder / _last_part(name)


def _public_rule(grammar: JsgfFile, name: str, place: Place) -> Rule:
    if name not in grammar.rules:
        raise place.error(f"undefined rule <{name}> in {grammar.source}")
    if not grammar.rules[name].is_public:
        raise place.error(f"<{name}> is not public in {grammar.source}")
    return grammar.rules[name]


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]
