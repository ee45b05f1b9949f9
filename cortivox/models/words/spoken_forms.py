"""How numbers, symbols and abbreviations are said. Each function gives phrases, the likeliest first."""

import re
from functools import cache, lru_cache
from typing import Any

LONGEST_NUMBER = 15  # digits; anything longer is read out one digit at a time

ABBREVIATIONS = {
    short: long.split("|")
    for short, long in {
        "mr": "mister", "mrs": "missus", "ms": "miz", "dr": "doctor|drive", "prof": "professor", "st": "saint|street",
        "jr": "junior", "sr": "senior", "capt": "captain", "lt": "lieutenant", "sgt": "sergeant", "mt": "mount",
        "ave": "avenue", "blvd": "boulevard", "rd": "road", "dept": "department", "govt": "government",
        "inc": "incorporated|ink", "ltd": "limited", "corp": "corporation|corp", "co": "company|co",
        "etc": "et cetera", "vs": "versus", "approx": "approximately", "e.g": "for example|e g", "i.e": "that is|i e",
        "jan": "january|jan", "feb": "february", "apr": "april", "aug": "august", "sept": "september",
        "oct": "october", "nov": "november", "dec": "december",
    }.items()
}  # fmt: skip

# These are everyday words too, so their full stop may end a sentence.
AMBIGUOUS_ABBREVIATIONS = {
    "gen": "general", "col": "colonel", "gov": "governor", "sen": "senator", "rep": "representative",
    "rev": "reverend", "hon": "honorable", "fig": "figure", "vol": "volume", "mar": "march", "sep": "september",
}  # fmt: skip

SYMBOLS = {
    "&": ["and"], "%": ["percent"], "+": ["plus"], "=": ["equals"], "@": ["at"], "°": ["degrees"], "×": ["times"],
    "§": ["section"], "#": ["number", "hash"], "$": ["dollars"], "£": ["pounds"], "€": ["euros"], "¥": ["yen"],
    "¢": ["cents"],
}  # fmt: skip

_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
UNITS = {
    "km": "kilometer", "cm": "centimeter", "mm": "millimeter", "kg": "kilogram", "mg": "milligram",
    "ml": "milliliter", "lb": "pound", "lbs": "pound", "oz": "ounce", "hr": "hour", "hrs": "hour", "min": "minute",
    "mins": "minute", "sec": "second", "kb": "kilobyte", "mb": "megabyte", "gb": "gigabyte",
}  # fmt: skip
_TEMPERATURE_SCALES = {"c": "celsius", "f": "fahrenheit"}
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10}

_INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_AMOUNT = rf"(?:{_INTEGER}(?:\.[0-9]+)*|(?<![\w.])\.[0-9]+)"
_END = r"(?![^\W\d])"
NUMERIC = rf"""
    (?P<hour>[01]?[0-9]|2[0-4]):(?P<minute>[0-5][0-9])(?![0-9])
  | (?P<currency>[$£€¥])(?P<price>{_AMOUNT})(?:(?P<scale>k|m|bn?){_END})?
  | (?P<ordinal>{_INTEGER})(?:st|nd|rd|th){_END}
  | (?P<decade>[0-9]{{1,3}}0)'?s{_END}
  | (?<![0-9/])(?P<whole>[0-9]{{1,3}}_)?(?P<above>[1-9])/(?P<below>[2-9]|10|16)(?![0-9/])
  | (?P<minus>^-)?(?P<amount>{_AMOUNT})(?:(?P<unit>{"|".join(UNITS)}|°[cf]){_END})?
"""
_BEFORE_AND = re.compile(r"(hundred|(?:thousand|illion)(?!.*(?:hundred|thousand|illion))) (?!thousand|\w+illion)")
_DIGIT_GROUPS = re.compile(r"[0-9]+(?:(?:[-)/]-?[0-9]+)+|(?:\.[0-9]+){2,})")
ROMAN_NUMERAL = re.compile(r"(?=..)X{0,3}(?:IX|IV|V?I{0,3})")


def say_numeric(match: re.Match[str]) -> list[str]:
    """Return the English readings of a match of NUMERIC."""
    if match["hour"]:
        return _say_time(int(match["hour"]), match["minute"])
    if match["currency"]:
        return _say_price(match["currency"], match["price"], (match["scale"] or "").lower())
    if match["ordinal"]:
        return _say_quantity(match["ordinal"].replace(",", ""), "ORDINAL")
    if match["decade"]:
        return [re.sub("y$", "ie", _say_integer(match["decade"])[0]) + "s"]
    if match["above"]:
        return _say_fraction(match["whole"], int(match["above"]), int(match["below"]))
    phrases = _say_amount(match["amount"], is_quantity=bool(match["unit"] or match["minus"]))
    if match["minus"]:
        phrases = _join(["minus", "negative"], phrases)
    return _join(phrases, _say_unit(match["unit"].lower(), match["amount"] == "1")) if match["unit"] else phrases


def say_digit_groups(token: str) -> list[str]:
    """Return the readings, digit by digit, of a token such as "555-2679"; none if it is of another kind."""
    if not _DIGIT_GROUPS.fullmatch(token):
        return []
    return [_say_digits(re.sub("[^0-9]", "", token), zero) for zero in ("zero", "oh")[: 1 + ("0" in token)]]


def say_roman(numeral: str) -> list[str]:
    """Return the English readings of a Roman numeral below forty, as in "Chapter IV" and "Henry IV"."""
    values = [_ROMAN_DIGITS[letter] for letter in numeral]
    total = sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
    return [_spell(total), "the " + _spell(total, "ORDINAL")]


def say_foreign_integer(digits: str, language: str) -> list[str]:
    """Return an integer in a language other than English, or nothing if there are no rules for it."""
    if len(digits) > LONGEST_NUMBER or _engine(language) is None:
        return []
    return [_spell(int(digits), language=language)]


def _say_amount(amount: str, *, is_quantity: bool) -> list[str]:
    whole, *decimals = amount.replace(",", "").split(".")
    if not decimals:
        return _say_quantity(whole) if is_quantity or "," in amount else _say_integer(whole)
    heads = _say_quantity(whole)[:2] if whole else [""]
    if whole == "0":
        heads = ["zero", "", "oh"]
    tails = [" point ".join(_say_digits(part, zero) for part in decimals) for zero in ("zero", "oh")]
    if len(decimals) == 1 and len(decimals[0]) == 2 and decimals[0][0] != "0":
        tails.append(_spell(int(decimals[0])))
    return _join(heads, ["point"], tails)


def _say_integer(digits: str) -> list[str]:
    """Read bare digits, which may be a quantity, a year or a code."""
    if len(digits) == 1:
        return ["zero", "oh"] if digits == "0" else _say_quantity(digits)
    one_by_one = [_say_digits(digits, "zero"), _say_digits(digits, "oh")]
    if digits[0] == "0" or len(digits) > LONGEST_NUMBER:
        return one_by_one
    number, quantity = int(digits), _say_quantity(digits)
    if len(digits) == 2:
        return [*quantity, one_by_one[0]]
    if len(digits) > 6 and not digits.endswith("000"):  # without commas, more likely a telephone number
        return [*one_by_one, quantity[0]]
    if len(digits) > 4 or number % 1000 == 0 or (len(digits) == 3 and number % 100 == 0):
        return quantity + (one_by_one if number % 100 else [])
    in_pairs = f"{_spell(number // 100)} {_say_pair(digits[-2:], 'hundred')}"
    is_year = 1100 <= number < 2000 or 2010 <= number < 2100
    return [in_pairs, *quantity, *one_by_one] if is_year else [*quantity, in_pairs, *one_by_one]


def _say_quantity(digits: str, purpose: str = "CARDINAL") -> list[str]:
    if len(digits) > LONGEST_NUMBER:
        return [_say_digits(digits, "zero")]
    plain = _spell(int(digits), purpose)
    with_and = _BEFORE_AND.sub(r"\1 and ", plain)
    phrases = [plain, with_and]
    if re.match(r"one (hundred|thousand|\w+illion)", plain):
        phrases.append("a" + with_and.removeprefix("one"))
    if purpose == "CARDINAL" and re.fullmatch("[1-9][1-9]00", digits):
        phrases.append(f"{_spell(int(digits) // 100)} hundred")
    return list(dict.fromkeys(phrases))


def _say_digits(digits: str, zero: str) -> str:
    return " ".join(zero if digit == "0" else _spell(int(digit)) for digit in digits)


def _say_pair(digits: str, double_zero: str) -> str:
    """Read the last two digits of a year or a time."""
    if digits == "00":
        return double_zero
    return _say_digits(digits, "oh") if digits[0] == "0" else _spell(int(digits))


def _say_time(hour: int, minute: str) -> list[str]:
    hours = [_spell(hour), _spell(hour - 12)] if hour > 12 else [_spell(hour)]
    if minute == "00":
        return _join(hours, ["o'clock", "", "hundred"])
    past = {"15": "quarter past", "30": "half past"}.get(minute)
    return _join(hours, [_say_pair(minute, "")]) + ([f"{past} {hours[-1]}"] if past else [])


def _say_price(currency: str, amount: str, scale: str) -> list[str]:
    one, many, small_one, small_many = _CURRENCIES[currency]
    whole, _, cents = amount.replace(",", "").partition(".")
    if scale or (cents and len(cents) != 2):
        return _join(_say_amount(amount, is_quantity=True), [_SCALES.get(scale, "")], [many, one])
    number = _say_quantity(whole or "0")
    units = _join([*number, "a"], [one]) if whole == "1" else _join(number, [many, one])  # "a five dollar bill"
    if not cents.strip("0") or not cents.isdigit():
        return units
    change = f"{_spell(int(cents))} {small_one if cents == '01' else small_many}"
    if not whole.strip("0"):
        return [change]
    pair = _say_pair(cents, "")
    return [f"{units[0]} and {change}", f"{number[0]} {pair}", f"{units[0]} {pair}", f"{units[0]} {change}"]


def _say_fraction(whole: str | None, above: int, below: int) -> list[str]:
    part = {2: "half", 4: "quarter"}.get(below) or _spell(below, "ORDINAL")
    parts = "halves" if below == 2 else part + "s"
    phrases = [f"one {part}", f"a {part}"] if above == 1 else [f"{_spell(above)} {parts}"]
    if whole:
        return _join([_spell(int(whole.rstrip("_")))], ["and"], phrases[::-1])
    return [*phrases, f"{_spell(above)} {_spell(below)}"]


def _say_unit(unit: str, is_one: bool) -> list[str]:
    plural = "" if is_one else "s"
    if unit[0] == "°":
        return _join(["degree" + plural], [_TEMPERATURE_SCALES[unit[1]], ""])
    return [UNITS[unit] + plural, UNITS[unit]]


def _join(*choices: list[str]) -> list[str]:
    """Return every phrase that takes one of each list in turn."""
    phrases = [""]
    for options in choices:
        phrases = [f"{phrase} {option}" for option in options for phrase in phrases]
    return phrases


@lru_cache(4096)
def _spell(number: int, purpose: str = "CARDINAL", language: str = "en") -> str:
    from unicode_rbnf import FormatPurpose

    text = _engine(language).format_number(number, FormatPurpose[purpose]).text
    return re.sub("[-,]", " ", text.replace("\N{SOFT HYPHEN}", "")).lower()


@cache
def _engine(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None
