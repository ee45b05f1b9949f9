import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cortivox import Aligner, CortivoxError, KeywordSpotter
from cortivox.engine.batch.corpus import read_corpus
from cortivox.engine.inputs.sources import Cut
from cortivox.frontend.audio import read_samples
from cortivox.frontend.segmenter import Piece
from cortivox.models.grammar.keywords import MAX_KEYWORDS

RATE = 16000
SAMPLES = Path(__file__).parents[2] / "samples"
WEATHER = SAMPLES / "sample.flac"  # The weather will be cold in the morning and warm in the afternoon.
COMMAND = SAMPLES / "command.flac"  # Turn on the kitchen light.
BOTH_MODELS = pytest.mark.parametrize("model", ["en-us", "en-us-gaussian"])


def found(keywords, audio=WEATHER, **settings):
    return [hit.word for hit in KeywordSpotter(keywords, **settings).spot(audio, RATE).words]


def scores(keywords, audio):
    hits = KeywordSpotter(keywords, sensitivity=1).spot(audio, RATE).words
    return [max((hit.confidence for hit in hits if hit.word == keyword), default=0) for keyword in keywords]


def talk():
    """Twelve sentences without a pause that could end an utterance."""
    return np.concatenate([read_samples(path, RATE)[2400:-2400] for path in sorted(SAMPLES.glob("corpus/*.flac"))])


def arrivals(spotter, samples, size):
    stream = spotter.stream(RATE)
    chunks = [(first + size, samples[first : first + size]) for first in range(0, len(samples), size)]
    timed = [(end / RATE, result) for end, chunk in chunks for result in stream.feed(chunk)]
    return timed + [(np.inf, result) for result in stream.finish()]


@BOTH_MODELS
def test_one_threshold_serves_short_and_long_phrases(model):
    keywords = ["weather", "cold in the morning and warm in the afternoon", "smart mirror", "computer", "stop"]
    assert found(keywords, model=model) == keywords[:2]


def test_a_hit_lies_where_the_aligner_puts_its_words():
    words = Aligner().align(WEATHER, WEATHER.with_suffix(".txt")).words
    (hit,) = KeywordSpotter("morning and warm").spot(WEATHER).words
    assert (hit.start, hit.end) == pytest.approx((words[7].start, words[9].end), abs=0.1)
    assert 0.5 < hit.confidence <= 1


def test_keywords_may_overlap_and_do_not_change_each_others_scores():
    keywords = ["cold in the morning", "the morning and warm", "morning", "warm in the afternoon"]
    assert found(keywords) == keywords
    alone = [scores([keyword], WEATHER)[0] for keyword in keywords]
    assert scores(keywords, WEATHER) == pytest.approx(alone, abs=0.01)


def test_each_time_that_a_keyword_is_said_gives_one_hit():
    once = read_samples(COMMAND, RATE)
    hits = KeywordSpotter("kitchen light").spot(np.tile(once, 20), RATE).words
    assert np.diff([hit.start for hit in hits]) == pytest.approx([len(once) / RATE] * 19, abs=0.06)


@pytest.mark.parametrize("near_miss", ["kitchen lamp", "chicken light", "turn off the kitchen door"])
def test_a_near_miss_is_no_hit(near_miss):
    assert found([near_miss, "kitchen light"], COMMAND) == ["kitchen light"]


def test_a_part_of_a_word_scores_below_the_whole_word():
    *parts, whole = scores(["after", "tern", "noon", "afternoon"], WEATHER)
    assert max(parts) < whole


def test_sensitivity_moves_the_threshold_on_the_scores():
    keywords, samples = ["the", "in the", "morning", "company", "parking"], talk()
    everything = KeywordSpotter(keywords, sensitivity=1).spot(samples, RATE).words
    counts = [len(found(keywords, samples, sensitivity=value)) for value in (0, 0.5, 0.99)]
    assert 0 == counts[0] < counts[1] < counts[2] < len(everything)
    by_default = KeywordSpotter(keywords).spot(samples, RATE).words
    assert [hit.start for hit in by_default] == [hit.start for hit in everything if hit.confidence >= 0.5]


@BOTH_MODELS
def test_noise_and_silence_give_no_hits(model):
    noise = np.random.default_rng(0).normal(0, 1e-3, 10 * RATE)
    bursts = noise * np.repeat(np.resize([1, 8, 1, 1], 40), RATE // 4)  # these pass for speech and get searched
    for samples in (noise, bursts, np.zeros(RATE), noise[:100], noise[:0]):
        assert found(["stop", "left"], samples, model=model) == []


def test_keywords_are_read_like_any_text_and_come_back_as_written():
    assert found(["5 Minutes!", "Thursday  morning", "Thursday morning"], talk()) == ["Thursday morning", "5 Minutes!"]
    assert found(["kitchin lite"], COMMAND) == ["kitchin lite"]
    assert found(["xq light"], COMMAND, words={"xq": "K IH CH AH N"}) == ["xq light"]


def test_a_file_of_keywords_may_be_saved_by_any_editor(tmp_path):
    path = tmp_path / "keywords.txt"
    path.write_bytes("# rooms\r\n\r\nkitchen light\r\n\tgarage door \r\n".encode("utf-8-sig"))
    assert KeywordSpotter(path).keywords == ("kitchen light", "garage door")


@BOTH_MODELS
def test_a_stream_reports_hits_while_the_talk_goes_on_whatever_its_chunks(model):
    keywords, samples = ["fresh oranges", "Thursday morning", "small company"], talk()[: 24 * RATE]
    spotter = KeywordSpotter(keywords, model)
    timed = arrivals(spotter, samples, 160)
    assert sorted(result.text for _, result in timed) == sorted(keywords)
    assert all(0 < time - result.words[0].end < 1 for time, result in timed)
    for size in (1237, len(samples)):
        assert [result for _, result in arrivals(spotter, samples, size)] == [result for _, result in timed]


def test_a_string_is_read_if_it_names_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert KeywordSpotter("keywords.txt").keywords == ("keywords.txt",)
    Path("keywords.txt").write_text("weather\nafternoon\n")
    assert found("keywords.txt") == ["weather", "afternoon"]


def test_a_keyword_is_found_once_across_the_cut_of_a_long_utterance():
    spotter = KeywordSpotter("in the morning")
    samples, source = read_samples(WEATHER, RATE), spotter._sources.audio
    [hit] = spotter.spot(samples, RATE).words
    for seam in np.linspace(hit.start - 0.2, hit.end + 0.2, 9).round(2):
        before, after = np.split(samples, [round(seam * RATE)])
        cuts = [Cut(0, seam, before), Cut(seam, len(samples) / RATE, after)]
        pieces = [Piece(0, before, True), Piece(len(before), after, True)]
        stream = spotter.stream()
        stream._converter.feed(samples)  # only its clock is used
        live = [result.words[0] for result in stream._take(pieces)]
        for hits in (spotter._finder.hits_in(source, 0.5, cuts, map), live):
            assert [one.start for one in hits] == [pytest.approx(hit.start, abs=0.1)]


def test_a_keyword_is_found_across_a_pause_that_ends_a_live_utterance():
    samples, spotter = read_samples(COMMAND, RATE), KeywordSpotter("turn on the kitchen light")
    middle = round(Aligner().align(COMMAND, COMMAND.with_suffix(".txt")).words[3].start * RATE)
    slow = np.insert(samples, middle, np.zeros(round(0.8 * RATE)))
    assert len(arrivals(spotter, slow, 160)) == len(spotter.spot(slow, RATE).words) == 1


def test_threads_and_pickles_give_the_serial_results():
    spotter, paths = KeywordSpotter(iter(["the morning", "kitchen light"])), [WEATHER, COMMAND] * 4
    serial = [spotter.spot(path, jobs=1) for path in paths]
    assert [result.text for result in serial[:2]] == ["the morning", "kitchen light"]
    with ThreadPoolExecutor(4) as threads:
        assert list(pickle.loads(pickle.dumps(spotter)).spot_many(paths, threads)) == serial


@pytest.mark.parametrize(
    ("keywords", "settings", "message"),
    [
        ([], {}, "has no phrases"),
        (None, {}, "expected a list of strings"),
        (["go", 3], {}, "line 2.*must be a string"),
        (["?!"], {}, "has 0 words"),
        (["go " * 21], {}, "1 to 20"),
        (["你好"], {}, "cannot pronounce"),
        (list(map(str, range(MAX_KEYWORDS + 1))), {}, "the limit is 1,000"),
        (["go"], {"sensitivity": 2}, "from 0 to 1"),
        (["go"], {"sensitivity": float("nan")}, "from 0 to 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, settings, message):
    with pytest.raises(CortivoxError, match=message):
        KeywordSpotter(keywords, **settings)


def test_real_wake_words_are_found_and_read_speech_raises_no_alarm(shared_data):
    spotter = KeywordSpotter(["alexa", "computer", "smart mirror"])
    spoken = read_corpus(shared_data / "wake-words")[::3]
    results = spotter.spot_many(spoken)
    assert np.mean([result.text == said.text for result, said in zip(results, spoken, strict=True)]) >= 0.9
    assert not any(result.words for result in spotter.spot_many(read_corpus(shared_data / "arctic-bdl")))
