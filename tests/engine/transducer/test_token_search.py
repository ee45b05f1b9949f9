from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp

from cortivox import ModelError
from cortivox.engine.transducer.search import GREEDY, Beam, TokenSearch
from cortivox.engine.transducer.words import Respeller, written_words
from cortivox.models.pretrained.boosts import Bonus
from cortivox.models.pretrained.languages import ALPHABETS
from cortivox.models.pretrained.transducer import Transducer
from tests.engine.transducer import heads

BONUS = Bonus(per_letter=1.5, most=12, lead=0.7)
TOKENS = ["<unk>", "▁", "▁Zo", "▁so", "▁Kra", "▁cra", "▁the", "▁sí", "▁да", "e", "ë", "vitz", "vat", "ology", "'", "s"]
TOKENS += [",", "?", "¿", "<blank>"]


def search_of(model, language=None, boosts=None):
    return TokenSearch(model.head, model.tokens, ALPHABETS.get(language), boosts or {}, BONUS)


def text_of(script, beam=GREEDY, **steering):
    model = Transducer(heads.obedient_checkpoint(TOKENS))
    best = search_of(model, **steering).paths(heads.frames_of(TOKENS, script), beam)[0]
    words = Respeller(steering.get("boosts", ())).applied(written_words(best.moves, model.tokens, 0.08))
    return " ".join(word.text for word in words)


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_search_makes_the_moves_of_transformers(seed):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, weights = heads.random_transducer(TOKENS, seed)
    config, blank = heads.config_of(len(TOKENS)), len(TOKENS) - 1
    config["encoder_config"] |= {"num_hidden_layers": 1, "intermediate_size": 16, "subsampling_conv_channels": 4}
    peer = transformers.ParakeetForTDT(transformers.ParakeetTDTConfig(**config)).eval()
    loaded = peer.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, strict=False)
    assert all(name.startswith("encoder.") for name in loaded.missing_keys)
    encoded = np.random.default_rng(seed).normal(0, 1, (40, heads.WIDTH)).astype(np.float32)

    (path,) = search_of(model).paths(encoded, GREEDY)

    tokens, starts = path.moves["token"], path.moves["start"]
    with torch.inference_mode():
        predicted = peer.decoder(torch.tensor([[blank, *tokens[tokens != blank]]]))[0]
        n_read = np.cumsum(tokens != blank) - (tokens != blank)
        logits = peer.joint(predicted[n_read], peer.encoder_projector(torch.from_numpy(encoded))[starts]).numpy()
    log_probs = log_softmax(logits[:, : blank + 1], axis=1)
    chosen = log_probs[np.arange(len(tokens)), tokens]
    np.testing.assert_allclose(path.moves["log_prob"], chosen, atol=0.15)
    assert (log_probs.max(axis=1) - chosen).max() < 0.15
    jumps = np.maximum(np.take(heads.DURATIONS, logits[:, blank + 1 :].argmax(axis=1)), tokens == blank)
    assert (jumps == path.moves["end"] - starts).mean() > 0.85  # but for near ties, and the limit of tokens at a frame
    assert starts[0] == 0 and path.moves["end"][-1] == 40 and (starts[1:] == path.moves["end"][:-1]).all()


def enumerated(weights, encoded, blank):
    """Return the log probability of each text of up to four tokens, summed over all its alignments."""

    def dense(name, values):
        return weights[name.format("weight")] @ values + weights[name.format("bias")]

    @cache
    def states(text):
        values, after = weights["decoder.embedding.weight"][text[-1] if text else blank], []
        for depth, (hidden, cell) in enumerate(states(text[:-1]) if text else np.zeros((2, 2, heads.WIDTH))):
            gates = dense(f"decoder.lstm.{{}}_ih_l{depth}", values) + dense(f"decoder.lstm.{{}}_hh_l{depth}", hidden)
            entry, forget, fresh, out = np.split(gates, 4)
            cell = expit(forget) * cell + expit(entry) * np.tanh(fresh)
            after.append((values := expit(out) * np.tanh(cell), cell))
        return after

    totals = defaultdict(list)

    def extend(text, frame, score):
        if frame >= len(encoded):
            totals[text].append(score)
            return
        both = dense("encoder_projector.{}", encoded[frame]) + dense(
            "decoder.decoder_projector.{}", states(text)[-1][0]
        )
        logits = dense("joint.head.{}", np.maximum(both, 0))
        for token, log_prob in enumerate(log_softmax(logits[: blank + 1])):
            for steps, jump in zip(heads.DURATIONS, log_softmax(logits[blank + 1 :]), strict=True):
                if token == blank:
                    extend(text, frame + max(steps, 1), score + log_prob + jump)
                elif len(text) < 4:
                    extend((*text, token), frame + steps, score + log_prob + jump)

    extend((), 0, 0.0)
    return {text: logsumexp(scores) for text, scores in totals.items()}


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_sums_the_alignments_as_an_enumeration_does(seed):
    model, weights = heads.random_transducer(["▁a", "▁b", "<blank>"], seed)
    encoded = np.random.default_rng(seed).normal(0, 1, (3, heads.WIDTH)).astype(np.float32)
    expected = enumerated(weights, encoded, blank=2)
    paths = search_of(model).paths(encoded, Beam(64, 30, keeps_rivals=True))
    found = {tuple(path.moves["token"][path.moves["token"] != 2].tolist()): path.score for path in paths}
    for text in sorted(expected, key=expected.get)[-3:]:
        assert found[text] == pytest.approx(expected[text], abs=0.15)


def test_a_network_that_never_moves_on_is_made_to():
    weights = heads.random_weights(3, 0)
    weights["joint.head.bias"][[0, 3]] = 100
    model = Transducer(heads.checkpoint_of(["▁a", "▁b", "<blank>"], weights))
    for beam in GREEDY, Beam(8, 200):
        assert len(search_of(model).paths(np.zeros((5, heads.WIDTH), np.float32), beam)[0].moves) == 50


def test_words_keep_their_punctuation_and_follow_each_other():
    assert text_of([",", "▁", "¿", "▁sí", "▁", "?", "<unk>", "<blank>", "▁the", ","]) == "¿sí? the,"
    model = Transducer(heads.obedient_checkpoint(TOKENS))
    frames = heads.frames_of(TOKENS, ["<blank>", "▁Zo", {"e": 0, "s": 0.5}, ",", "<blank>", "▁the"])
    first, second = written_words(search_of(model).paths(frames, GREEDY)[0].moves, model.tokens, 0.1)
    assert [first.start, first.end, second.start, second.end] == pytest.approx([0.1, 0.3, 0.5, 0.6])
    assert first.doubt == pytest.approx(expit(-0.5), abs=0.05) and second.doubt < 1e-4


def test_a_language_rules_out_other_letters():
    script = [{"▁да": 0, "▁sí": 2, "▁so": 5}]
    assert [text_of(script, language=code) for code in (None, "ru", "es", "en")] == ["да", "да", "sí", "so"]


def test_an_added_word_wins_in_the_users_spelling_and_only_when_it_is_whole():
    name = [{"▁so": 0, "▁Zo": 3}, "e", {"▁cra": 0, "▁Kra": 2}, {"vat": 0, "vitz": 3}]
    steering = {"beam": Beam(8, 6), "boosts": {"Zoë Kravitz": 1}}
    assert text_of([*name, "'", "s", ","]) == "soe cravat's,"
    assert text_of([*name, "'", "s", ","], **steering) == "Zoë Kravitz's,"
    assert text_of([*name[:2], "▁the"], **steering) == "soe the"
    assert text_of([*name, "ology"], **steering) == "soe cravatology"
    assert text_of(name, Beam(8, 6), boosts={"Zoë Kravitz": 1e-4}) == "soe cravat"


@pytest.mark.parametrize(
    "change", [{"blank_token_id": 0}, {"durations": [0]}, {"durations": [1, 999]}, {"decoder_hidden_size": 65}]
)
def test_a_head_of_another_shape_is_refused_by_name(change):
    with pytest.raises(ModelError, match=f"tiny: a transducer whose {next(iter(change))} is"):
        Transducer(heads.checkpoint_of(TOKENS, {}, **change))
