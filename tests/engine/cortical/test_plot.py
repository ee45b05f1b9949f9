import errno
import signal
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from cortivox import InputError, Word
from cortivox.engine.cortical.beliefs import SpeechBeliefs
from cortivox.engine.cortical.lettering import Lettering
from cortivox.engine.cortical.plot import SUFFIXES, draw_beliefs, save_figure
from cortivox.models.cortical.results import LayerBeliefs
from tests.test_mishaps import stopped_at

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "error:Glyph")


def figure_of(word, start=0.0):
    layer = LayerBeliefs((word,), *np.ones((3, 10, 1)))
    return draw_beliefs(np.zeros(1600), 16000, SpeechBeliefs(layer, layer, layer, 0.01, (Word(word, 0, 0.1),)), start)


def test_words_stay_text_and_pyplot_stays_unloaded(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    figure = figure_of("$\\frac{$ --><b>&砸\x01\ud800", start=5)
    save_figure(figure, tmp_path / "a.svg")
    assert not ElementTree.parse(tmp_path / "a.svg").findall(".//{*}b")
    assert figure.axes[0].texts[0].get_text().startswith("$\\frac{$ --><b>&")
    assert {panel.get_xlim()[0] for panel in figure.axes} == {5}


def test_words_never_reach_latex():
    with matplotlib.rc_context({"text.usetex": True}):
        figure = figure_of(r"\input{a}")
    assert not any(text.get_usetex() for text in [*figure.axes[0].texts, *figure.axes[2].get_yticklabels()])


def test_a_long_word_shows_that_it_was_cut():
    assert Lettering([]).label("pneumonoultramicroscopicsilicovolcanoconiosis") == "pneumonoultramicroscopi…"


def test_a_letter_is_sought_in_other_fonts(tmp_path, caplog):
    word = "\N{SCRIPT SMALL G}"  # in matplotlib's STIX fonts, and not in its default one
    figure = figure_of(word)
    save_figure(figure, tmp_path / "a.png")
    text = figure.axes[0].texts[0]
    assert text.get_text() == word and len(text.get_fontfamily()) == 2 and not caplog.text


def test_a_letter_that_no_font_has_is_reported(caplog):
    assert Lettering(["a\U0010fff0"]).label("a\U0010fff0") == "a\ufffd"
    assert "No installed font has the letters \U0010fff0" in caplog.text


def test_another_suffix_is_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(InputError, match="expected a name that ends in"):
        save_figure(Figure(), tmp_path / "new" / "a.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_picture_is_replaced_whole_or_not_at_all(tmp_path, suffix):
    figure, path = Figure(), tmp_path / f"a{suffix}"
    figure.figimage(np.random.default_rng(0).random((50, 50)))
    save_figure(figure, path)
    half = path.stat().st_size // 2
    path.write_text("the old picture")
    assert stopped_at(half, False, lambda: save_figure(figure, path)) == errno.EFBIG
    assert list(tmp_path.iterdir()) == [path]
    assert stopped_at(half, True, lambda: save_figure(figure, path)) == -signal.SIGXFSZ
    assert path.read_text() == "the old picture"
