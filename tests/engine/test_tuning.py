from dataclasses import replace

import pytest

from cortivox import CTC_PRESETS, InputError, Recognizer
from cortivox.engine.backends.quantiser_tuning import QUANTISER
from cortivox.engine.tuning.calibration import Calibration, fit

PRESET = QUANTISER.speech["balanced"]


@pytest.mark.parametrize(
    "change",
    [{"beam": 0}, {"beam": float("nan")}, {"max_active": 0}, {"block_steps": 2.5}, {"word_penalty": "-1"}],
    ids=str,
)
def test_search_settings_that_no_search_can_run_are_refused_by_name(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(CTC_PRESETS["fast"].search, **change)


@pytest.mark.parametrize("change", [{"warps": ()}, {"tempo": 1.3}, {"codebook_weight": 0, "quantiser_weight": 0}])
def test_a_preset_must_have_scores_that_keep_in_step(change):
    with pytest.raises(InputError):
        replace(PRESET, **change)


def test_a_tuning_must_be_whole():
    with pytest.raises(InputError, match="fast, balanced, accurate"):
        replace(QUANTISER, commands={"balanced": PRESET})
    with pytest.raises(InputError, match="language weight of 1"):
        replace(QUANTISER, alignment=QUANTISER.speech)
    with pytest.raises(InputError, match="finite"):
        Calibration(0, {fit: float("nan")})


def test_an_unknown_preset_is_refused_with_the_names():
    with pytest.raises(InputError, match="'acurate', expected one of fast, balanced, accurate"):
        Recognizer(preset="acurate")
