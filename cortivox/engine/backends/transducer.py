"""The backend of token-and-duration transducers such as Parakeet, with their tuning."""

from dataclasses import replace

from cortivox.engine.backends.backend import Backend
from cortivox.engine.inputs.sources import Sources
from cortivox.engine.recognition.decoder import DecoderConfig
from cortivox.engine.recognition.lang import Dictionary
from cortivox.engine.transducer import words as word
from cortivox.engine.transducer.decoder import TransducerDecoder, TransducerPreset
from cortivox.engine.transducer.search import Beam, TokenSearch
from cortivox.engine.transducer.source import NoScores, PassageSource
from cortivox.engine.transducer.timing import english_timer
from cortivox.engine.tuning.calibration import Calibration
from cortivox.engine.tuning.preset import checked_name
from cortivox.errors import InputError
from cortivox.models.formats.word_list import read_word_list
from cortivox.models.pretrained.boosts import Bonus
from cortivox.models.pretrained.checkpoint import Checkpoint
from cortivox.models.pretrained.encoder import Encoder
from cortivox.models.pretrained.languages import ALPHABETS, languages_of
from cortivox.models.pretrained.transducer import Transducer

_CONFIDENCE = Calibration(-1.808, {word.log_doubt: -0.757, word.log_nearby: -0.26, word.log_tokens: 0.718})
_NARROW = Beam(2, 2.0, blank_cost=0.2)  # a second hypothesis shares the first's reading of the weights
_PRESETS = {
    "fast": TransducerPreset(_NARROW, _CONFIDENCE, is_fast=True),
    "balanced": TransducerPreset(_NARROW, _CONFIDENCE),
    "accurate": TransducerPreset(Beam(6, 5.0, blank_cost=0.4), _CONFIDENCE),
}
_BOOSTED_BEAM = Beam(8, 6.0, blank_cost=0.4)  # an added word is followed to its end beside what the network would write
_BONUS = Bonus(per_letter=1.6, most=13.0, lead=0.7)


class TransducerBackend(Backend):
    """Its weights are opened, and if need be downloaded, only once the task is known to be possible."""

    kind = "Parakeet's transducer"

    def __init__(self, checkpoint: Checkpoint, dictionary: Dictionary, preset: object, language: str | None) -> None:
        if dictionary is not None:
            self.refuse("use an n-gram model or a dictionary")
        self._checkpoint, self._preset = checkpoint, _PRESETS[checked_name(preset)]
        known = languages_of(checkpoint.tokens)
        if language is not None and language not in known:
            raise InputError(f"{checkpoint.name} does not know the language {language!r}, only {', '.join(known)}")
        self._language, self.languages = language, (language,) if language else known

    def decoder(self, config: DecoderConfig) -> TransducerDecoder:
        if config.grammar is not None or config.phrases is not None:
            self.refuse("follow a grammar or a list of phrases")
        if config.lm is not None:
            self.refuse("use an n-gram model or a dictionary")
        if config.search == "cortical":
            self.refuse("run the cortical search or show its beliefs")
        added = [] if config.words is None else read_word_list(config.words, None, english_timer().lang.phones.names)
        boosts, preset = {entry.word: entry.boost for entry in added}, self._preset
        encoder, model = Encoder(self._checkpoint, preset.is_fast), Transducer(self._checkpoint)
        search = TokenSearch(model.head, model.tokens, ALPHABETS.get(self._language or ""), boosts, _BONUS)
        preset = replace(preset, beam=_BOOSTED_BEAM) if boosts else preset
        sources = Sources(PassageSource(encoder, self._language), NoScores(encoder, None))
        return TransducerDecoder(sources, search, preset, word.Respeller(boosts))
