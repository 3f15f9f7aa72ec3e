"""Writing files so that a failure never leaves half of one, or destroys the old one."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._errors import InputError


def _refusal(path: str | os.PathLike[str], reason: object) -> InputError:
    return InputError(f"Cannot write {os.fspath(path)}: {reason}. Choose another path.")


def _create_beside(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    target = Path(os.path.realpath(path))
    # The suffix stays, since writers choose a format by it.
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}") if target.name else target
    try:
        if target.exists() and not target.is_file():
            raise _refusal(path, "it is a folder" if target.is_dir() else "it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise _refusal(path, "it is read-only")
        draft.touch(exist_ok=False)
    except FileNotFoundError:
        raise _refusal(path, "its folder does not exist") from None
    except OSError as error:
        raise _refusal(path, error.strerror) from None
    return target, draft


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after the work, if `path` cannot be written."""
    _create_beside(path)[1].unlink()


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


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that replaces `path` once the block has succeeded."""
    target, draft = _create_beside(path)
    with _removing_if_killed(draft):
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as error:
            raise _refusal(path, error.strerror or error) from None
        finally:
            draft.unlink(missing_ok=True)
