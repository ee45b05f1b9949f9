"""The languages of the multilingual Parakeet. It has no input for the language, so it is kept to that one's letters."""

from collections.abc import Iterable

_LATIN = "abcdefghijklmnopqrstuvwxyz"
_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщьюя"

ALPHABETS = {
    "bg": _CYRILLIC + "ъѝ",
    "cs": _LATIN + "áčďéěíňóřšťúůýž",
    "da": _LATIN + "æøåé",
    "de": _LATIN + "äöüßé",
    "el": "αβγδεζηθικλμνξοπρσςτυφχψωάέήίόύώϊϋΐΰ",
    "en": _LATIN + "é",
    "es": _LATIN + "áéíñóúü¿¡",
    "et": _LATIN + "äöõüšž",
    "fi": _LATIN + "äöåšž",
    "fr": _LATIN + "àâæçéèêëîïôœùûüÿ",
    "hr": _LATIN + "čćđšž",
    "hu": _LATIN + "áéíóöőúüű",
    "it": _LATIN + "àèéìíîòóùú",
    "lt": _LATIN + "ąčęėįšųūž",
    "lv": _LATIN + "āčēģīķļņšūž",
    "mt": _LATIN + "ċġħżàèìòù",
    "nl": _LATIN + "áéèëíïóöúü",
    "pl": _LATIN + "ąćęłńóśźż",
    "pt": _LATIN + "áâãàçéêíóôõúü",
    "ro": _LATIN + "ăâîșțşţ",
    "ru": _CYRILLIC + "ёъыэ",
    "sk": _LATIN + "áäčďéíĺľňóôŕšťúýž",
    "sl": _LATIN + "čšžćđ",
    "sv": _LATIN + "åäöé",
    "uk": _CYRILLIC + "ґєії",
}


def languages_of(tokens: Iterable[str]) -> tuple[str, ...]:
    """Return the languages of a model. The multilingual one shows by its Cyrillic, though it lacks some rare letters.

    >>> languages_of("abc"), len(languages_of("абвгдежзийклмнопрстуфхцчшщьюя"))
    (('en',), 25)
    """
    return tuple(ALPHABETS) if set(_CYRILLIC) <= set(tokens) else ("en",)
