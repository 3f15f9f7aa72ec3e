"""A file that holds the user's rows is readable by its owner alone."""

import os
import stat
import struct
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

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
    monkeypatch.setattr(os, "setxattr", refuse, raising=False)
    rewrite(path, True)
    assert mode(path) == 0o600


def share(path, user, bits):
    """Open the file to one user, and not to its group."""
    entries = (0x01, 6, -1), (0x02, bits, user), (0x04, 0, -1), (0x10, bits, -1), (0x20, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("there are no access lists")
    return acl


def test_an_access_list_is_kept(tmp_path):
    path = tmp_path / "file"
    path.touch()
    acl = share(path, 4321, 4)
    rewrite(path, True)
    assert os.getxattr(path, "system.posix_acl_access") == acl


@contextmanager
def acting_as(user, *groups):
    """Each user also has a group of their own, with the same number."""
    before = os.getgroups(), os.getegid()
    os.setgroups(groups), os.setegid(user), os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0), os.setegid(before[1]), os.setgroups(before[0])


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can act as other users"
)
@pytest.mark.parametrize("by_list", [False, True])
def test_those_who_share_a_state_can_all_go_on_saving_it(by_list):
    team, rows = 4400, np.random.default_rng(0).normal(size=(60, 2))
    users = [(4401,), (4402,)] if by_list else [(4401, team), (4402, team)]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "state")
        dt.Monitor(rows).save(path)
        dt.load(path)  # Other users may not be allowed to import what this needs.
        os.chown(path, 4401, team)
        path.chmod(0o660)
        if by_list:
            share(path, 4402, 6)
        for user in (*users[::-1], *users[::-1]):
            with acting_as(*user), dt.Monitor.open(path):
                pass
            with acting_as(4403, user[0]), pytest.raises(PermissionError):
                path.read_bytes()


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
