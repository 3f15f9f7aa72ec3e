import re

import corpus
import numpy as np
import polars as pl
import pytest
from tolerances import assert_uniform

import discrepant as dt
from discrepant._sources import pieces
from discrepant._sources import source as sources
from discrepant._table import dataset as sampling
from discrepant._table.items import known
from discrepant._table.items.pieces import TfIdf

QUICK = {"n_resamples": 199, "rng": 0, "n_jobs": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def drifted(rng):
    """y has a new topic in every eighth row."""
    topics = rng.choice(corpus.USUAL, 160).astype("U10")
    topics[::8] = "login"
    return corpus.usual(rng, 160), corpus.texts(rng, topics)


def assert_login_appeared(result):
    top = result.segments[0]
    assert result.reject and top.share_y > top.share_x
    assert np.mean(np.array(top.rows_y) % 8 == 0) > 0.7


def test_a_new_topic_is_named_and_shown(drifted):
    x, y = drifted
    result = dt.compare({"ticket": x}, {"ticket": y}, **QUICK)
    assert_login_appeared(result)
    (column,), top = result.columns, result.segments[0]
    assert (column.name, result.types[0].kind) == ("ticket", "text")
    assert re.search(r"'(\w+)'", top.summary)[1] in corpus.TOPICS["login"]
    assert set(top.examples) <= set(y[::8]) and top.examples[0] in str(result)
    assert result.to_dict()["segments"][0]["examples"] == list(top.examples)
    assert all(row.values["ticket"] == (x, y)[row.sample == "y"][row.index] for row in result.rows)


def test_words_that_rose_and_fell_come_with_their_true_shares(rng):
    x, y = corpus.texts(rng, ["billing"] * 100), corpus.texts(rng, ["login"] * 100)
    (column,) = dt.compare(x, y, **QUICK).columns
    rose, fell = re.findall(r"(more|less) '(\w+)' \((\d+)% -> (\d+)%\)", column.summary)
    assert rose == ("more", rose[1], "0", str(sum(rose[1] in text.split() for text in y)))
    assert fell == ("less", fell[1], str(sum(fell[1] in text.split() for text in x)), "0")
    assert column.distance > 0.95


def test_a_flood_of_one_message_heads_its_segment(rng):
    x, y = corpus.usual(rng, 200), corpus.usual(rng, 200)
    y[::2] = ["Sorry, something went wrong on our side"] * 100
    top = dt.compare(x, y, text=0, **QUICK).segments[0]
    assert top.examples[0] == y[0] and all(row % 2 == 0 for row in top.rows_y[:100])


def test_segments_of_canned_texts_hold_none_of_the_other_sample(rng):
    x, y = rng.choice(corpus.usual(rng, 30), 300), rng.choice(corpus.usual(rng, 16), 300)
    segments = dt.compare(x, y, text=0, **QUICK).segments
    assert segments and all(min(segment.share_x, segment.share_y) == 0 for segment in segments)


def test_a_script_without_spaces(drifted):
    (x, pairs), (y, _) = map(corpus.in_chinese_script, drifted)
    result = dt.compare(x, y, **QUICK)
    assert_login_appeared(result)
    assert any(pairs[word] in result.segments[0].summary for word in corpus.TOPICS["login"])


def test_cut_texts_are_described_by_their_length(rng):
    x, y = corpus.usual(rng, 150), [text[:30] for text in corpus.usual(rng, 150)]
    (column,) = dt.compare(x, y, **QUICK).columns
    median = np.quantile([len(text) for text in x], 0.5, method="lower")
    assert column.reject and f"median length {median} -> 30 characters" in column.summary


def test_pieces_give_the_cosines_of_a_plain_count(rng):
    texts = corpus.usual(rng, 30)
    sets = [
        {f" {word} "[i : i + n] for word in text.split() for n in (3, 4, 5) for i in range(len(word) + 3 - n)}
        for text in texts
    ]
    every = sorted(set().union(*sets))
    has = np.array([[piece in own for piece in every] for own in sets])
    plain = has * (1 + np.log(31 / (1 + has.sum(axis=0))))
    plain = (plain / np.linalg.norm(plain, axis=1, keepdims=True))[:, has.sum(axis=0) > 1]
    rows = TfIdf(pl.Series(texts))(pl.Series(texts)).toarray()
    np.testing.assert_allclose(rows @ rows.T, plain @ plain.T, atol=1e-5)


def test_the_level_holds_though_the_texts_hold_dates(rng):
    def sample(day):
        return [f"{day}: {text}" for text in corpus.usual(rng, 15)]

    assert_uniform(
        [
            dt.compare(sample("1/3/99"), sample("28/11/2024"), n_resamples=39, rng=run).pvalue
            for run in range(15)
        ]
    )


def test_text_settles_a_doubt(rng):
    x, y = (
        {"code": [f"{word}-{rng.integers(10**9):x}" for _ in range(60)], "n": rng.random(60)}
        for word in ("red", "blue")
    )
    assert [column.name for column in dt.compare(x, y, **QUICK).columns] == ["n"]
    result = dt.compare(x, y, text="code", **QUICK)
    assert result.columns[0].name == "code" and "more 'blue' (0% -> 100%)" in result.columns[0].summary
    with pytest.raises(dt.InputError, match="'n' holds no text"):
        dt.compare(x, y, text="n")


def test_short_texts_that_are_included_are_compared_as_text(rng):
    x, y = ({"query": [f"{word} {rng.integers(10**9):x}z" for _ in range(60)]} for word in ("red", "blue"))
    assert dt.compare(x, y, include="query", **QUICK).reject


def test_points_that_are_too_many_to_hold_give_the_same_result(drifted, monkeypatch):
    x, y = drifted[0], [None, *drifted[1], *drifted[0][:3]]
    held = dt.compare(x, y, **QUICK)
    monkeypatch.setattr(known, "_MOST_HELD", 10)
    assert dt.compare(x, y, **QUICK).to_dict() == held.to_dict()


def test_an_address_that_several_rows_share_raises_no_alarm(rng):
    def orders(first):
        customer = rng.permutation(np.arange(120) // 2)
        return {
            "customer": first + customer,
            "address": np.array(corpus.usual(rng, 60))[customer],
            "n": rng.random(120),
        }

    x, y = orders(0), orders(60)
    plain = dt.compare(x, y, ignore="customer", **QUICK)
    assert [column.name for column in plain.columns] == ["n"] and plain.unit == "group"
    grouped = dt.compare(x, y, groups="customer", **QUICK)
    assert {column.name for column in grouped.columns} == {"n", "address"} and not grouped.reject


def test_texts_in_the_wrong_rows_are_found(rng):
    topics = rng.choice(corpus.USUAL, (2, 150))
    x = {"ticket": corpus.texts(rng, topics[0]), "queue": topics[0]}
    y = {"ticket": corpus.texts(rng, topics[1]), "queue": rng.permutation(topics[1])}
    result = dt.compare(x, y, **QUICK)
    assert result.reject and not any(column.reject for column in result.columns)


def test_given_takes_out_a_mix_of_topics_and_leaves_a_new_one(rng):
    queues = [rng.choice(corpus.USUAL, 160, p=shares) for shares in ([0.6, 0.2, 0.2], [0.2, 0.2, 0.6])]
    x, y = ({"ticket": corpus.texts(rng, own), "queue": own} for own in queues)
    assert dt.compare(x, y, ignore="queue", **QUICK).reject
    assert not dt.compare(x, y, given="queue", **QUICK).reject
    y["ticket"][::8] = corpus.texts(rng, ["login"] * 20)
    assert_login_appeared(dt.compare(x, y, given="queue", **QUICK))
    with pytest.raises(dt.InputError, match="'ticket' cannot be given"):
        dt.compare(x, y, given="ticket")


def test_a_group_with_its_own_topic_stands_apart(rng):
    texts = corpus.usual(rng, 180) + corpus.texts(rng, ["login"] * 20)
    result = dt.compare_groups({"site": np.repeat(list("abcd"), 50), "ticket": texts}, "site", **QUICK)
    assert [(group.name, group.columns[0].name) for group in result.groups if group.reject] == [
        ("d", "ticket")
    ]


def test_missing_texts_are_a_break(rng):
    x, y = corpus.usual(rng, 100), corpus.usual(rng, 60) + [None] * 40
    result = dt.compare({"ticket": x}, {"ticket": y}, **QUICK)
    assert result.breaks[0].kind == "missing" and "missing 0% -> 40%" in result.columns[0].summary


@pytest.mark.parametrize("method", ["linear", "quadratic"])
def test_streamed_files_bring_texts_that_the_subsample_lacks(drifted, tmp_path, monkeypatch, method):
    for name, texts in zip("xy", drifted, strict=True):
        pl.DataFrame({"ticket": texts}).write_parquet(tmp_path / name)
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (200, 200))
    monkeypatch.setattr(sampling, "_HEAD_ROWS", (30, 30))
    held = dt.compare(tmp_path / "x", tmp_path / "y", method=method, **QUICK)
    monkeypatch.setattr(sources, "STREAM_ABOVE", 0)
    monkeypatch.setattr(pieces, "PIECE_VALUES", 50)
    streamed = dt.compare(tmp_path / "x", tmp_path / "y", method=method, **QUICK)
    assert streamed.reject and streamed.statistic == pytest.approx(held.statistic, rel=1e-3)


def test_a_plain_file_gives_the_result_of_its_lines(drifted, tmp_path, cli):
    rng = np.random.default_rng(0)
    lines = [[rng.choice(['Well, "', "", "", "So; "]) + text for text in own] for own in drifted]
    (tmp_path / "x.txt").write_text("\n".join(lines[0]) + "\n\n")
    (tmp_path / "y.txt").write_bytes("\r\n".join(lines[1]).encode("utf-8-sig"))
    run = cli("compare", tmp_path / "x.txt", tmp_path / "y.txt", "--seed", 0, "--resamples", 199, "--json")
    expected = dt.compare(*({"text": own} for own in lines), **QUICK)
    assert f'"statistic": {expected.statistic:.3f}'[:-1] in run.stdout and '"n_x": 160' in run.stdout


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        ("name,town\n" + "Ann Lee,New York\nBo,Rio de Janeiro\n" * 3, {}, ["name", "town"]),
        ("colour size shape\n" + "red big round\nblue small flat\n" * 3, {}, ["colour size shape"]),
        ("Hello there, how are you?\nFine thanks, and you then?\n" * 3, {}, ["text"]),
        ("cheap flights\nhotel paris\nred shoes\n" * 3, {"separator": "none"}, ["text"]),
        ("query\ncheap, flights\nhotel\n" * 3, {"separator": "none", "header": True}, ["query"]),
    ],
)
def test_a_table_of_words_stays_a_table(tmp_path, content, options, names):
    (tmp_path / "a.txt").write_text(content)
    file = dt.read(tmp_path / "a.txt", **options)
    assert [column.name for column in dt.compare(file, file, **QUICK).types] == names


def test_texts_stay_text_on_the_page_and_in_the_terminal(drifted):
    x, y = drifted
    y[::8] = [f"<script>\x1b[31m {text}" for text in y[::8]]
    result = dt.compare(x, y, **QUICK)
    page = result.report().to_html()
    assert '<blockquote dir="auto">&lt;script&gt;' in page and "<script>" not in page
    assert "<script>" in str(result) and "\x1b" not in str(result)
