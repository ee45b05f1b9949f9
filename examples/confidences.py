"""How sure each word is, and what else might have been said."""

from cortivox import Recognizer

result = Recognizer().transcribe("samples/corpus/03.flac", alternatives=5)
for word in result.words:
    print(f"{word.confidence:.2f}  {word.word}")
for rank, alternative in enumerate(result.alternatives, 1):
    print(f"{rank}. {alternative.text}")
