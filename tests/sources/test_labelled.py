"""The files of Stata, SPSS and SAS."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from loading import load_table
from numpy.testing import assert_array_equal

import discrepant as dt

CODES = pd.DataFrame(
    {
        "vote": np.tile([1.0, 2, 2, 7, np.nan], 6),
        "age": np.tile([20.0, 31, 42, 90, np.nan], 6),
        "town": np.tile(["Ayr", "", "NA", "Ayr", "Zürich"], 6),
        "born": [datetime.date(1950, 1, 1) + datetime.timedelta(400 * (k % 7)) for k in range(30)],
    }
)
LABELS = {"vote": {1: "left", 2: "right"}, "age": {90: "90 or more"}}
PLAIN = CODES.assign(town=CODES["town"].replace("", None))
MEANT = PLAIN.assign(vote=np.tile(["left", "right", "right", "7", None], 6))


def assert_read_as(path, expected):
    table = load_table(path, expected, include=list(expected))
    assert len(table.columns) == expected.shape[1]
    assert_array_equal(*table.split(table.values))
    return table


@pytest.mark.parametrize("options", [{}, {"compress": True}, {"row_compress": True}])
def test_spss_labels_and_missing_codes(tmp_path, options):
    labels = LABELS | {"vote": LABELS["vote"] | {9: "refused"}}
    missing = {"vote": [9], "age": [{"lo": 997, "hi": 999}], "town": ["?"]}
    stored = PLAIN.fillna({"vote": 9, "age": 998, "town": "?"})
    pyreadstat.write_sav(
        stored, tmp_path / "a", variable_value_labels=labels, missing_ranges=missing, **options
    )
    table = assert_read_as(tmp_path / "a", MEANT)
    assert [column.kind for column in table.types] == ["category", "number", "category", "date"]
    assert any("most values of 'age' have no label" in note for note in table.notes)


def test_stata_labels_and_missing_codes(tmp_path):
    stored = CODES.assign(vote=CODES["vote"].astype(object).fillna("a"))
    labels = LABELS | {"vote": LABELS["vote"] | {"a": "refused"}}
    pyreadstat.write_dta(
        stored, tmp_path / "a", variable_value_labels=labels, missing_user_values={"vote": ["a"]}
    )
    assert_read_as(tmp_path / "a", MEANT)
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a").read_bytes()))
    assert_read_as(dt.read(tmp_path / "a.gz", where="vote <> 'left'"), MEANT[MEANT["age"] > 20])


@pytest.mark.parametrize("version", [114, 117, 119])
def test_stata_as_pandas_writes_it(tmp_path, version):
    frame = MEANT.astype({"vote": "category", "born": "datetime64[s]"})
    frame.to_stata(tmp_path / "a", version=version, write_index=False)
    assert_read_as(tmp_path / "a", frame)


@pytest.mark.parametrize("version", [5, 8])
def test_sas_transport(tmp_path, version):
    pyreadstat.write_xport(CODES, tmp_path / "a", file_format_version=version)
    assert_read_as(tmp_path / "a", PLAIN)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav, pyreadstat.write_xport])
def test_a_file_that_was_cut_short_is_refused(tmp_path, write):
    write(CODES, tmp_path / "a")
    whole = (tmp_path / "a").read_bytes()
    for end in (100, len(whole) - 300):
        (tmp_path / "a").write_bytes(whole[:end])
        with pytest.raises(dt.InputError, match="damaged"):
            load_table(tmp_path / "a")


@pytest.mark.parametrize("name", ["cps_mixtape.dta", "nsw_mixtape.dta"])
def test_real_files_read_as_pandas_reads_them(data, name):
    assert_read_as(data / "training" / name, pd.read_stata(data / "training" / name))
