"""A file that holds the user's rows is readable by its owner alone."""

import os
import stat
import struct

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import discrepant as dt
from discrepant._cli import app
from discrepant._files import atomic

pytestmark = pytest.mark.skipif(os.name != "posix", reason="files have no modes")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def rewrite(path, private):
    """Return the draft's mode before anything is written to it."""
    with atomic(path, private=private) as draft:
        first = mode(draft)
        draft.write_text("rows")
    return first


@pytest.mark.parametrize(
    ("before", "private", "after"),
    [
        (None, True, 0o600),
        (0o644, True, 0o600),
        (0o640, True, 0o640),
        (0o664, True, 0o660),
        (0o600, False, 0o600),
        (0o664, False, 0o664),
    ],
)
def test_only_deliberate_sharing_survives_and_no_draft_is_shared(tmp_path, before, private, after):
    path = tmp_path / "file"
    if before:
        path.touch()
        path.chmod(before)
    assert (rewrite(path, private), mode(path)) == (0o600, after)


def test_a_shared_file_keeps_its_group_or_else_is_not_shared(tmp_path, monkeypatch):
    path = tmp_path / "file"
    path.touch()
    path.chmod(0o660)
    group = next((g for g in os.getgroups() if g != path.stat().st_gid), 4321)
    try:
        os.chown(path, -1, group)
    except OSError:
        pytest.skip("this user has one group")
    rewrite(path, True)
    assert (path.stat().st_gid, mode(path)) == (group, 0o660)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    rewrite(path, True)
    assert mode(path) == 0o600


def test_an_access_list_is_kept(tmp_path):
    # The owner and user 4321 may read, and the group may not.
    entries = (0x01, 6, -1), (0x02, 4, 4321), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    path = tmp_path / "file"
    path.touch()
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("there are no access lists")
    rewrite(path, True)
    assert os.getxattr(path, "system.posix_acl_access") == acl


def test_states_models_tables_and_pages_are_private_if_they_hold_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(size=(60, 2))
    dt.Monitor(rows).save("rows.monitor")
    dt.models.KernelExponentialFamily(n_landmarks=5, bandwidth=1.0, ridge=1.0).fit(rows).save("kernel.model")
    pl.DataFrame(rows).write_csv("x.csv")
    pl.DataFrame(rows + 3).write_csv("y.csv")
    for words in (
        "compare x.csv y.csv --report rows.html",
        "fit x.csv --impute filled.csv -o gaussian.model --report fit.html",
    ):
        assert CliRunner().invoke(app, words.split()).exit_code == 0
    assert {mode(name) for name in ("rows.monitor", "kernel.model", "rows.html", "filled.csv")} == {0o600}
    assert {mode(name) for name in ("gaussian.model", "fit.html")} == {0o644}
