import shutil

import corpus
import numpy as np
import pytest

import discrepant as dt

DAYS, ROWS = 30, 40


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hashed(texts):
    return [np.bincount([sum(map(ord, word)) % 32 for word in text.split()], minlength=32) for text in texts]


def usual_and_new(rng, count):
    return corpus.usual(rng, count // 2) + corpus.texts(rng, ["login"] * (count // 2))


def reloaded(monitor, tmp_path, **arguments):
    monitor.save(tmp_path / "state")
    return dt.load(tmp_path / "state", **arguments)


def test_batches_of_text_with_a_function_that_is_asked_for_at_load(rng, tmp_path):
    monitor = dt.Monitor({"ticket": corpus.usual(rng, 150)}, embed=hashed, false_alarm_every=20, rng=0)
    assert not monitor.update({"ticket": corpus.usual(rng, 50)}).alarm
    with pytest.raises(dt.InputError, match=r"load\(path, embed=function\)"):
        reloaded(monitor, tmp_path)
    batch = {"ticket": usual_and_new(rng, 60)}
    step = reloaded(monitor, tmp_path, embed=hashed).update(batch)
    assert step.alarm and step == monitor.update(batch)
    assert any(f"more '{word}'" in step.columns[0].summary for word in corpus.TOPICS["login"])


def test_batches_of_vectors(rng, tmp_path):
    def batch(clusters):
        return {"v": corpus.unit_vectors(rng, clusters), "n": rng.random(len(clusters))}

    monitor = dt.Monitor(batch(rng.integers(5, size=150)), false_alarm_every=20, rng=0)
    assert not monitor.update(batch(rng.integers(5, size=50))).alarm
    monitor = reloaded(monitor, tmp_path)
    assert [column.name for column in monitor.update(batch(rng.integers(4, 7, size=50))).columns] == ["v"]
    shorter = monitor.update({"v": rng.random((50, 8)), "n": rng.random(50)})
    assert ("type", "v") in [(found.kind, found.column) for found in shorter.breaks]
    assert ("gone", "v") in [
        (found.kind, found.column) for found in monitor.update({"n": rng.random(50)}).breaks
    ]


def test_folders_of_images_are_not_needed_again(rng, tmp_path):
    monitor = dt.Monitor(corpus.folder(tmp_path / "a", corpus.pictures(rng, 60)), false_alarm_every=20, rng=0)
    shutil.rmtree(tmp_path / "a")
    crosses = corpus.folder(tmp_path / "b", [corpus.picture(rng, "cross") for _ in range(30)])
    assert "image" in [column.name for column in reloaded(monitor, tmp_path).update(crosses).columns]


@pytest.mark.parametrize("kind", ["words", "embedded", "vectors"])
def test_periods_of_items(rng, tmp_path, kind):
    def days(first, count, new=False):
        size = count * ROWS
        if kind == "vectors":
            items = corpus.unit_vectors(rng, rng.integers(4 * new, 5 + 2 * new, size=size))
        else:
            items = usual_and_new(rng, size) if new else corpus.usual(rng, size)
        return {"day": first + np.arange(size) // ROWS, "item": items}

    embed = hashed if kind == "embedded" else None
    monitor = dt.Monitor(days(0, DAYS), time="day", every=1, embed=embed, false_alarm_every=5)
    monitor = reloaded(monitor, tmp_path, embed=embed)
    assert np.mean([step.alarm for step in monitor.run(days(DAYS, 60))]) < 0.45
    monitor = dt.load(tmp_path / "state", embed=embed)
    step = monitor.update(days(DAYS, 1, new=True))
    assert step.pvalue < 1 / DAYS and step.columns[0].name == "item"
    assert ("in sds" if kind == "vectors" else "words that the reference lacks: 50%") in step.columns[
        0
    ].summary
    monitor.accept()
    assert (
        np.median([monitor.update(days(DAYS + 1 + day, 1, new=True)).pvalue for day in range(5)])
        > step.pvalue
    )
