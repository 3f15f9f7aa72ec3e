"""Writing files so that a failure never leaves half of one, and only the right users can read them."""

import os
import re
import secrets
import signal
import stat
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from operator import or_
from pathlib import Path

from ._errors import InputError
from ._ledger import note_output, note_write

# Linux's access list: a version, then sorted entries of a tag, permission bits and an id.
_ACL, _ACL_VERSION, _ACL_ENTRY = "system.posix_acl_access", struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _GROUP, _MASK, _OTHERS = ((tag, 2**32 - 1) for tag in (0x01, 0x04, 0x10, 0x20))  # These have no id.
_NAMED_USER, _NAMED_GROUP = 0x02, 0x08
_TABLE_NAME = re.compile(
    r"(?i)\.([ct]sv|parquet|pq|arrow|ipc|feather|jsonl?|ndjson|xlsx?|npy|dta|z?sav|sas7bdat|xpt|db|sqlite|duckdb)"
    r"(\.(gz|zst|bz2|xz|zip))?$"
)


def _refusal(path: str | os.PathLike[str], reason: object) -> InputError:
    return InputError(f"Cannot write {os.fspath(path)}: {reason}. Choose another path.")


def _create_beside(path: str | os.PathLike[str], private: bool = True) -> tuple[Path, Path]:
    target = Path(os.path.realpath(path))
    # The suffix stays, since writers choose a format by it.
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}") if target.name else target
    try:
        if target.exists() and not target.is_file():
            raise _refusal(path, "it is a folder" if target.is_dir() else "it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise _refusal(path, "it is read-only")
        # A reader who opens the draft now could go on reading it after its mode has been narrowed.
        draft.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
    except FileNotFoundError:
        raise _refusal(path, "its folder does not exist") from None
    except OSError as error:
        raise _refusal(path, error.strerror) from None
    return target, draft


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after the work, if `path` cannot be written."""
    _create_beside(path)[1].unlink()


def reserve(path: str | os.PathLike[str] | None, *, table: bool = False) -> None:
    """Fail before a command's work if its output cannot be written, or is an input or another output.

    Only a `table` may replace a table. In `--report *.csv`, the flag has taken the first of the inputs.
    """
    if path is not None:
        check_writable(path)
        note_output(path)
        if not table and os.path.exists(path) and _TABLE_NAME.search(os.path.realpath(path)):
            raise _refusal(path, "it is a table, perhaps also an input, and this output is not one")


@contextmanager
def _removing_if_killed(draft: Path) -> Iterator[None]:
    """SIGTERM and SIGHUP end Python without running `finally`. A program's own handlers stay as they are."""

    def stop(number: int, _: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    numbers = []
    if threading.current_thread() is threading.main_thread():
        fatal = (number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP"))
        numbers = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _private_mode(mode: int) -> int:
    """Shut out other users, and the group too unless someone has given it more than everyone has."""
    group, others = mode >> 3 & 0o6, mode & 0o6
    return mode & (0o770 if group & 0o2 or not others else 0o700)


def _access_list(path: Path) -> dict[tuple[int, int], int]:
    """Return the permission bits that take effect, by tag and id. A file may have no list."""
    with suppress(OSError, AttributeError):  # Only Linux has `getxattr`.
        entries = {(tag, who): bits for tag, bits, who in _ACL_ENTRY.iter_unpack(os.getxattr(path, _ACL)[4:])}
        mask = entries.pop(_MASK, 0o7)
        return {key: bits if key in (_OWNER, _OTHERS) else bits & mask for key, bits in entries.items()}
    return {}


def _copy_access(target: Path, draft: Path, private: bool) -> None:
    """Let those use the draft who could use the file that it replaces."""
    old, entries = target.stat(), _access_list(target)
    mode = _private_mode(old.st_mode) if private else stat.S_IMODE(old.st_mode)
    entries = {_GROUP: mode >> 3 & 0o7} | entries | {_OWNER: mode >> 6 & 0o7, _OTHERS: mode & 0o7}
    entries[_GROUP] &= mode >> 3
    for owner in (old.st_uid, -1) if hasattr(os, "chown") else ():  # Only root may give a file away.
        with suppress(OSError):
            os.chown(draft, owner, old.st_gid)
            break
    new = draft.stat()
    if new.st_uid != old.st_uid:
        entries[_NAMED_USER, old.st_uid] = entries[_OWNER]
    if new.st_gid != old.st_gid:  # What was granted to one group must not pass to another.
        for_old = entries.get((_NAMED_GROUP, old.st_gid), 0) | entries[_GROUP]
        entries |= {(_NAMED_GROUP, old.st_gid): for_old, _GROUP: entries[_OTHERS]}
    draft.chmod(mode & ~0o070 | entries[_GROUP] << 3)
    with suppress(OSError, AttributeError):  # Without access lists, the mode is all that can be kept.
        if len(entries) > 3:
            granted = (bits for key, bits in entries.items() if key not in (_OWNER, _OTHERS))
            entries[_MASK] = reduce(or_, granted)
        packed = (_ACL_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(entries.items()))
        os.setxattr(draft, _ACL, _ACL_VERSION + b"".join(packed))


@contextmanager
def atomic(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield a draft path that replaces `path` once the block has succeeded.

    A `private` file holds the user's rows. It is its owner's alone, unless it has been shared with a group.
    """
    note_write(path)
    target, draft = _create_beside(path, private)
    with _removing_if_killed(draft):
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                _copy_access(target, draft, private)
            draft.replace(target)
        except OSError as error:
            raise _refusal(path, error.strerror or error) from None
        finally:
            draft.unlink(missing_ok=True)
