"""Makes the sentences that tell Parakeet which language a lone word is in. Needs the program espeak-ng."""

import subprocess
from io import BytesIO

import soundfile

from cortivox import read_samples
from cortivox.models.builtin import builtin_primer_path

RATE = 16000
SENTENCES = {  # Parakeet does not understand eSpeak in its other languages
    "cs": "To jsem nevěděl, ale je to velmi dobré.",
    "de": "Das habe ich nicht gewusst, aber es ist gut.",
    "es": "No lo sabía, pero está muy bien así.",
    "fi": "En tiennyt sitä, mutta se on oikein hyvä.",
    "fr": "Je ne le savais pas, mais c'est très bien.",
    "hu": "Ezt nem tudtam, de ez nagyon jó.",
    "it": "Non lo sapevo, ma va molto bene così.",
    "nl": "Dat wist ik niet, maar het is heel goed.",
    "pl": "Nie wiedziałem o tym, ale to bardzo dobrze.",
    "pt": "Eu não sabia disso, mas está muito bem.",
    "ro": "Nu știam asta, dar este foarte bine.",
    "ru": "Я этого не знал, но это очень хорошо.",
    "sk": "To som nevedel, ale je to veľmi dobré.",
}


def main() -> None:
    """Write a file for each language but English, which has the built-in sample."""
    for language, text in SENTENCES.items():
        call = ["espeak-ng", "-v", language, "-s", "160", "--stdout", text]
        samples = read_samples(BytesIO(subprocess.run(call, capture_output=True, check=True).stdout), RATE)
        path = builtin_primer_path(language)
        soundfile.write(path, 0.5 * samples, RATE, "OPUS", format="OGG", compression_level=0.93)


if __name__ == "__main__":
    main()
