"""The string operators against ONNX Runtime, where ONNX's cases stop short."""

import numpy as np
import pytest

from graphs import Graph, load, oracle
from libingot import IngotError
from onnx_cases import DATA, read_case


def one_node(op, *arrays, outputs=1, **attributes):
    g = Graph()
    inputs = [g.input(*x.shape, dtype=x.dtype) for x in arrays]
    results = g.node(op, *inputs, outputs=outputs, **attributes)
    return g.model(*np.atleast_1d(results)), dict(zip(inputs, arrays, strict=True))


def agree(model, feeds):
    wanted = oracle(model)(feeds)
    for name, got in load(model).run(feeds).items():
        np.testing.assert_array_equal(got, wanted[name], strict=True)


def text(*strings):
    return np.array(strings, object)


def words(op, x, **attributes):
    model, feeds = one_node(op, x, **attributes)
    return next(iter(load(model).run(feeds).values())).tolist()


@pytest.mark.parametrize(
    "folder", sorted((DATA / "simple").glob("*strnorm*")), ids=lambda f: f.name
)
def test_simple_cases(folder):
    case = read_case(folder)
    for inputs, (wanted,) in case.data_sets:
        (got,) = load(case.model.SerializeToString()).run(inputs).values()
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_concat_broadcasts_both_ways():
    agree(*one_node("StringConcat", text(["a"], [""], ["日本"]), text("x", "", "é")))


@pytest.mark.parametrize("delimiter", ["", ",", ", ", "é"])
@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 2}])
def test_split(delimiter, limit):
    x = text([" a, b,,c  d ", "one"], [",é, é", "x y  z w"])
    agree(*one_node("StringSplit", x, outputs=2, delimiter=delimiter, **limit))


def test_split_at_any_whitespace():
    assert words("StringSplit", text("a\tb\n c\r\n", " ")) == [["a", "b", "c"], ["", "", ""]]


@pytest.mark.parametrize("action", ["LOWER", "UPPER"])
def test_case_beyond_ascii(action):
    x = text("Besançon", "ÉCOLE", "Понедельник", "Ⱥⱥ", "中文@[`{", "")
    got = words("StringNormalizer", x, case_change_action=action, stopwords=["école"])
    assert got == [getattr(word, action.lower())() for word in x if word != "ÉCOLE"]


GRAMS = {"ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 3, 1, 2], "mode": "TF"}
GRAMS |= {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
POOL = [0, 2, 0, 1, 2, 2, 0, 1, 2]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shortest", [1, 2])
@pytest.mark.parametrize("as_text", [False, True])
def test_tf_idf(mode, shortest, as_text):
    x = np.random.default_rng(0).integers(0, 4, (3, 30))
    attributes = GRAMS | {
        "mode": mode,
        "min_gram_length": shortest,
        "weights": [0.5, 2.0, 3.0, 4.0, 5.0],
    }
    pool = {"pool_strings": list(map(str, POOL))} if as_text else {"pool_int64s": POOL}
    x = x.astype(str).astype(object) if as_text else x
    agree(*one_node("TfIdfVectorizer", x, **attributes, **pool))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ngram_counts": [0, 3, 6]}, "whole 2-grams"),
        ({"ngram_counts": [0, 99]}, "whole 1-grams"),
        ({"ngram_indexes": [0, 1]}, "more n-grams"),
        ({"ngram_indexes": [0, 1, 2, 3, -1]}, "holds -1"),
        ({"mode": "IDF", "weights": [1.0]}, "1 weights for 5"),
        ({"pool_strings": list("abcdefghi")}, "cannot be int64"),
    ],
)
def test_bad_pools(change, message):
    with pytest.raises(IngotError, match=message):
        words("TfIdfVectorizer", np.arange(3), **GRAMS | {"pool_int64s": POOL} | change)
