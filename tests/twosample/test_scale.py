"""Memory, files and a cluster are three sources of the same sums."""

import os
import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._arguments import Resampling
from discrepant._inference.designs.blocks import inferred_blocks
from discrepant._inference.designs.independent import independent
from discrepant._sources import source as sources
from discrepant._table import dataset as samples
from discrepant._table.table import Column
from discrepant._views.encoding import Encoding

OPTIONS = {"method": "linear", "n_resamples": 99, "rng": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two folders of Parquet files, with a small shift in `b` and a category that one file holds."""
    rng, paths = np.random.default_rng(0), []
    for name, n, shift in (("x", 6000, 0), ("y", 4500, 0.2)):
        frame = pl.DataFrame(
            {"a": rng.normal(size=n), "b": rng.normal(shift, size=n), "c": rng.choice(list("uvw"), n)}
        )
        frame[7, "c"], frame[9, "a"] = f"only in {name}", None
        paths.append(tmp_path_factory.mktemp(name))
        for part, rows in enumerate(frame.iter_slices(n // 4)):
            rows.write_parquet(paths[-1] / f"{part}.parquet")
    return paths


@pytest.fixture
def streaming(monkeypatch):
    """Call it to make small files stream. Either way, only a part of the rows is sampled."""
    monkeypatch.setattr(samples, "_SAMPLE_ROWS", (3000, 3000))
    return lambda: monkeypatch.setattr(sources, "STREAM_ABOVE", 0)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def assert_agree(a, b):
    assert a.pvalue == b.pvalue
    np.testing.assert_allclose(
        np.r_[a.statistic, a.null_distribution], np.r_[b.statistic, b.null_distribution], rtol=1e-3, atol=1e-3
    )
    assert [(c.name, c.pvalue) for c in a.columns] == [(c.name, c.pvalue) for c in b.columns]
    assert a.effect.auc == pytest.approx(b.effect.auc, abs=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"ordered": True}, {"method": "quadratic"}, {"given": "c"}, {"given": "a"}]
)
def test_streaming_agrees_with_memory(files, streaming, options):
    held = dt.compare(*files, **OPTIONS | options)
    streaming()
    streamed = dt.compare(*files, **OPTIONS | options)
    assert_agree(streamed, held)
    assert (streamed.n_x, streamed.n_y, streamed.columns[0].name, streamed.reject) == (6000, 4500, "b", True)
    assert any("used every row" in note for note in streamed.notes) == ("method" not in options)


@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_sorted_files_give_a_null_as_wide_as_shuffled_ones(tmp_path, streaming):
    """Bins made within chunks would hold alike rows, widen the null, and lose this shift."""
    streaming()
    rng = np.random.default_rng(0)
    for name, shift in (("x", 0), ("y", 0.15)):
        (tmp_path / name).mkdir()
        for part, values in enumerate(np.split(np.sort(rng.normal(shift, size=6000)), 6)):
            pl.DataFrame({"a": values}).write_parquet(tmp_path / name / f"{part}.parquet")
    assert dt.compare(tmp_path / "x", tmp_path / "y", **OPTIONS).pvalue == 0.01


def test_auto_turns_linear_on_many_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    result = dt.compare(x, y + np.array([0, 0.06]), n_resamples=99, rng=0)
    assert (result.method, result.exact, result.columns[0].name, result.reject) == (
        "compare-linear",
        True,
        "1",
        True,
    )


def test_a_cluster_agrees_with_threads(files, streaming, client):
    x, y = np.random.default_rng(0).normal(size=(2, 600, 3))
    for test in (dt.mmd_test, dt.compare):
        assert test(x, y, client=client.scheduler.address, rng=0).to_dict() == test(x, y, rng=0).to_dict()
    streaming()
    assert_agree(dt.compare(*files, client=client, **OPTIONS), dt.compare(*files, **OPTIONS))


def test_a_worker_that_dies_in_mid_run_changes_nothing(client, tmp_path):
    home, marker = os.getpid(), tmp_path / "died"

    def kernel(a, b):
        if os.getpid() != home and a[0, 0] > 0 and not marker.exists():
            marker.touch()
            os._exit(1)
        return np.exp(-((a - b.T) ** 2))

    x, y = np.random.default_rng(0).normal(size=(2, 500, 1))
    on_cluster = dt.mmd_test(x, y, kernel=kernel, client=client, rng=0)
    assert marker.exists()
    assert on_cluster.to_dict() == dt.mmd_test(x, y, kernel=kernel, rng=0).to_dict()


def test_a_client_must_be_one():
    pytest.importorskip("distributed")
    with pytest.raises(dt.InputError, match="Dask Client"):
        dt.mmd_test([1, 2, 3], [4, 5, 6], client=8786)


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """A folder of 25 days at three sites, of which one has larger doses. The last day has blanks."""
    rng, path, n = np.random.default_rng(0), tmp_path_factory.mktemp("visits"), 5000
    subject, day = rng.integers(300, size=n), np.arange(n) // 200
    dose = np.where((day == 24) & (np.arange(n) % 4 == 0), np.nan, rng.normal(0.5 * (subject % 3 == 2)))
    columns = {"day": day, "subject": subject, "site": subject % 3, "dose": dose, "age": rng.normal(size=n)}
    for part, rows in enumerate(pl.DataFrame(columns).iter_slices(900)):
        rows.write_parquet(path / f"{part}.parquet")
    return path


@pytest.mark.parametrize("options", [{"ignore": "subject", "given": "age"}, {"groups": "subject"}])
@pytest.mark.filterwarnings("ignore::discrepant.DiscrepantWarning")
def test_groups_agree_in_memory_and_on_a_cluster(visits, streaming, client, options):
    held = dt.compare_groups(visits, "site", n_resamples=99, rng=1, **options)
    streaming()
    streamed = dt.compare_groups(visits, "site", n_resamples=99, rng=1, client=client, **options)
    np.testing.assert_allclose(streamed.null_distribution, held.null_distribution, rtol=1e-3, atol=1e-3)
    assert [g.name for g in streamed.groups if g.reject] == [g.name for g in held.groups if g.reject] == ["2"]


@pytest.mark.parametrize("options", [{"time": "day", "every": 1}, {"ignore": "day"}])
def test_a_monitor_agrees_in_memory_and_on_a_cluster(visits, tmp_path, streaming, client, options):
    table, early, late = pl.read_parquet(visits), tmp_path / "early.parquet", tmp_path / "late.parquet"
    table.filter(pl.col("day") < 20).write_parquet(early)
    table.filter(pl.col("day") >= 20).write_parquet(late)
    held = dt.Monitor(early, false_alarm_every=20, rng=1, **options).run(late)
    streaming()
    assert dt.Monitor(early, false_alarm_every=20, rng=1, client=client, **options).run(late) == held
    assert [(found.kind, found.n_rows) for found in held[-1].breaks] == [("missing", 50)]


def test_an_audit_agrees_in_memory_and_on_a_cluster(tmp_path, streaming, client):
    tables = np.random.default_rng(0).normal(size=(3, 300, 3))
    for name, rows in zip(
        ("train", "holdout", "shifted"), tables + np.array([0, 0, 1])[:, None, None], strict=True
    ):
        np.save(tmp_path / f"{name}.npy", rows)

    def audit(**options):
        paths = tmp_path / "train.npy", tmp_path / "shifted.npy"
        return dt.audit(
            *paths, holdout=tmp_path / "holdout.npy", n_resamples=99, rng=1, **options
        ).generators[0]

    held = audit()
    streaming()
    streamed = audit(client=client)
    assert_agree(streamed.comparison, held.comparison)
    assert (streamed.leaks, streamed.pvalue, streamed.comparison.reject) == (False, held.pvalue, True)


def test_each_group_of_a_streamed_file_is_read_by_its_own_conventions(tmp_path, streaming):
    """One site writes the month first. Another, which is left out, has a word among its numbers."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"site": rng.choice(list("abc"), 900), "day": rng.integers(9000, size=900).astype("M8[D]")}
    )
    day = (
        pl.when(site="b")
        .then(pl.col("day").dt.strftime("%m/%d/%Y"))
        .otherwise(pl.col("day").dt.strftime("%d/%m/%Y"))
    )
    text = table.with_columns(day=day, dose=rng.normal(size=900)).write_csv()
    (tmp_path / "sites.csv").write_text(text + "Total,,many\n")
    held = dt.compare_groups(tmp_path / "sites.csv", "site", n_resamples=99, rng=1)
    streaming()
    streamed = dt.compare_groups(tmp_path / "sites.csv", "site", n_resamples=99, rng=1)
    assert (streamed.pvalue, streamed.breaks, held.reject) == (held.pvalue, (), False)


def test_many_columns_of_categories_share_few_axes_and_keep_their_distances():
    rng = np.random.default_rng(0)
    codes = rng.integers(10, size=(100, 1024)).astype(float)
    columns = tuple(Column(str(c), "category", tuple("abcdefghij")) for c in range(1024))
    points = Encoding(columns, codes, rng)(codes).scaled
    assert points.shape == (100, 4096 + 64)
    points = points[:, :4096]
    differing = (codes[1:] != codes[0]).sum(axis=1)
    np.testing.assert_allclose(np.square(points[1:] - points[0]).sum(axis=1), 2 * differing, rtol=0.08)


def test_columns_of_few_categories_keep_their_indicators_beside_one_of_many():
    rng = np.random.default_rng(0)
    codes = np.c_[rng.integers(3, size=(100, 1300)), rng.integers(10, size=100)].astype(float)
    columns = tuple(Column(str(c), "category", tuple("abcdefghij")) for c in range(1301))
    points = Encoding(columns, codes, rng)(codes).scaled
    differing = (codes[1:] != codes[0]).sum(axis=1)
    np.testing.assert_allclose(np.square(points[1:] - points[0]).sum(axis=1), 2 * differing, rtol=1e-5)


def test_columns_that_share_their_coordinates_keep_the_axis_of_a_hidden_class():
    rng, in_class = np.random.default_rng(0), np.arange(100) % 2 == 0
    codes = rng.integers(10, size=(100, 1024)).astype(float)
    codes[in_class[:, None] & (rng.random(codes.shape) < 0.3)] = 0
    columns = tuple(Column(str(c), "category", tuple("abcdefghij")) for c in range(1024))
    leading = Encoding(columns, codes, rng)(codes).scaled[:, 4096:]
    indicators = np.eye(10)[codes.astype(int)].reshape(100, -1)
    first = [np.linalg.svd(a - a.mean(axis=0), full_matrices=False) for a in (leading, indicators)]
    assert first[0].S[0] == pytest.approx(first[1].S[0], rel=0.02)
    assert abs(first[0].U[:, 0] @ first[1].U[:, 0]) > 0.99


def test_a_plan_for_a_billion_rows_holds_nothing_for_each_row():
    sizes, rng, resampling = [500_000_000] * 2, np.random.default_rng(0), Resampling(0.05, 99, 0)
    tracemalloc.start()
    try:
        drawn = samples._Draw.of(sizes, 4, rng)
        designs = independent(sizes, 99, rng), inferred_blocks(sizes, 50.0, resampling, rng)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(drawn.rows) == 2**18
    assert peak < 50e6
    assert all(len(pickle.dumps(design.units.locate)) < 1e6 for design in designs)
