"""Links within a table count once, and a single partition keeps the key in its path."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import discrepant as dt
from discrepant._sources import source
from discrepant._sources.source import as_frame

DAYS, N = 16, 30


@pytest.fixture(autouse=True)
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for day in range(1, DAYS + 3):
        folder = Path("lake" if day <= DAYS else "new", f"dt=2024-01-{day:02}")
        folder.mkdir(parents=True)
        pl.DataFrame(rng.normal(size=(N, 2)), schema=["u", "v"]).write_parquet(folder / "p.parquet")
    Path("mounted").symlink_to("lake")


@pytest.mark.parametrize("path", ["lake", "mounted", "lake/*", "mounted/*/*", "lake/**/*.parquet"])
@pytest.mark.parametrize(
    ("link", "target", "days"),
    [
        ("latest", "dt=2024-01-02", DAYS),
        ("dt=2024-01-02/latest.parquet", "p.parquet", DAYS),
        ("dt=2024-01-02/other.parquet", "../dt=2024-01-03/p.parquet", DAYS + 1),
        ("dt=2024-01-17", "../new/dt=2024-01-17", DAYS + 1),
    ],
)
def test_a_link_adds_only_rows_that_the_table_lacks(path, link, target, days):
    Path("lake", link).symlink_to(target)
    assert as_frame(path, "x").n_rows == days * N


def test_a_link_to_a_partition_lacks_no_column():
    Path("latest").symlink_to("new/dt=2024-01-17")
    assert not dt.compare("lake", "latest", n_resamples=39, rng=0).breaks


@pytest.mark.parametrize("streamed", [False, True])
def test_a_monitor_takes_its_time_from_the_path_of_a_partition(streamed, monkeypatch):
    monitor = dt.Monitor("lake", time="dt", every="day", rng=0)
    if streamed:
        monkeypatch.setattr(source, "STREAM_ABOVE", 1)
    with pytest.raises(dt.InputError, match="lacks the time column"):
        monitor.run(dt.read(["new/dt=2024-01-17", "new/dt=2024-01-18"]))
    steps = [monitor.update(path) for path in ("new/dt=2024-01-17", "new/dt=2024-01-18/*.parquet")]
    assert [(step.when, step.n_rows, step.breaks) for step in steps] == [
        ("2024-01-17", N, ()),
        ("2024-01-18", N, ()),
    ]
    assert monitor.run("new")[-1].repeated
    assert len(monitor.history) == 2


def test_a_list_of_partitions_has_only_the_keys_that_all_its_paths_share():
    def batch(day, shop):
        folder = Path("new, unchecked", f"dt=2024-01-{day}", f"shop={shop}")
        folder.mkdir(parents=True)
        pl.read_parquet(f"new/dt=2024-01-{day}/p.parquet").write_parquet(folder / "p.parquet")
        return folder

    reference = pl.read_parquet("lake").with_columns(shop=pl.Series(["a", "b"] * (DAYS * N // 2)))
    monitor = dt.Monitor(reference, time="dt", every="day", rng=0)
    assert monitor.update(batch(17, "a")).when == "2024-01-17"
    step = monitor.update(dt.read([batch(18, "a"), batch(18, "b")]))
    assert step.when == "2024-01-18" and ("gone", "shop") in [(b.kind, b.column) for b in step.breaks]


@pytest.mark.parametrize("size", [0, 100])
def test_a_cut_part_is_not_blamed_on_its_types(size):
    part = Path("lake/dt=2024-01-02/p.parquet")
    part.write_bytes(part.read_bytes()[:size])
    with pytest.raises(dt.InputError, match=r"01-02.p\.parquet .* Save it again\.$"):
        as_frame("lake", "x")
