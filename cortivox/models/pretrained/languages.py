"""The languages of the multilingual Parakeet. It has no input for the language, so it is steered by other means."""

from string import ascii_lowercase
from typing import NamedTuple


class Language(NamedTuple):
    """What keeps a transducer to one language."""

    letters: str  # in lower case; tokens with other letters are ruled out
    prompt: str  # the LSTM reads it first, as if it had just been said


def _latin(more_letters: str, prompt: str) -> Language:
    return Language(ascii_lowercase + more_letters, prompt)


_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщьюя"

LANGUAGES = {
    "bg": Language(_CYRILLIC + "ъѝ", "Това е, което казаха те."),
    "cs": _latin("áčďéěíňóřšťúůýž", "To je přesně to, co řekli."),
    "da": _latin("æøåé", "Det er, hvad de sagde til mig."),
    "de": _latin("äöüßé", "Das ist es, was sie gesagt haben."),
    "el": Language("αβγδεζηθικλμνξοπρσςτυφχψωάέήίόύώϊϋΐΰ", "Αυτό είναι που είπαν."),
    "en": _latin("é", "That is what they said."),
    "es": _latin("áéíñóúü¿¡", "Eso es lo que ellos dijeron."),
    "et": _latin("äöõüšž", "See on see, mida nad ütlesid."),
    "fi": _latin("äöåšž", "Juuri niin he sanoivat minulle."),
    "fr": _latin("àâæçéèêëîïôœùûüÿ", "C'est ce qu'ils ont dit."),
    "hr": _latin("čćđšž", "To je ono što su rekli."),
    "hu": _latin("áéíóöőúüű", "Ez az, amit nekem mondtak."),
    "it": _latin("àèéìíîòóùú", "Questo è quello che hanno detto."),
    "lt": _latin("ąčęėįšųūž", "Būtent tai jie ir pasakė."),
    "lv": _latin("āčēģīķļņšūž", "Tas ir tas, ko viņi teica."),
    "mt": _latin("ċġħżàèìòù", "Dan huwa dak li qalu."),
    "nl": _latin("áéèëíïóöúü", "Dat is wat zij hebben gezegd."),
    "pl": _latin("ąćęłńóśźż", "To jest właśnie to, co powiedzieli."),
    "pt": _latin("áâãàçéêíóôõúü", "Foi isso que eles disseram."),
    "ro": _latin("ăâîșțşţ", "Aceasta este ceea ce au spus."),
    "ru": Language(_CYRILLIC + "ёъыэ", "Это то, что они сказали."),
    "sk": _latin("áäčďéíĺľňóôŕšťúýž", "To je presne to, čo povedali."),
    "sl": _latin("čšžćđ", "To je tisto, kar so rekli."),
    "sv": _latin("åäöé", "Det är vad de sade till mig."),
    "uk": Language(_CYRILLIC + "ґєії", "Це те, що вони сказали."),
}
