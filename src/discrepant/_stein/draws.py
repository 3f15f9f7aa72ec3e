"""A sampler's output as rows with their gradients: one table, or several chains."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._engine.backends import is_torch_module
from .._engine.tensors import is_plain_tensor, is_tensor
from .._errors import InputError
from .._notes import Note
from .._report.text import listed
from .._sources.frame import Frame, as_file, positions
from .._sources.source import as_frame
from .._table.numeric import numeric_samples, numeric_table
from ..models._dependence import Dependence, among_subjects, typed_table

# Random signs on blocks of two draws have too few patterns to reach a verdict in a shorter chain.
SHORTEST_CHAIN = 24
# What Stan, ArviZ and R's posterior call the columns that number the chains and the draws.
_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_COUNTERS = ("draw", ".draw", ".iteration")


class Draws(NamedTuple):
    """A sampler's rows and their gradients, with the chains laid end to end."""

    rows: np.ndarray
    gradients: np.ndarray
    names: tuple[str, ...]
    lengths: tuple[int, ...]
    notes: tuple[Note, ...]
    subjects: Dependence | None = None  # if a column plainly named them

    @property
    def n_chains(self) -> int:
        return len(self.lengths)

    def to(self, device: Any) -> "Draws":
        """Return these draws as tensors on a PyTorch device."""
        import torch

        rows, gradients = (
            torch.as_tensor(part if is_tensor(part) else part.copy(), device=device)
            for part in (self.rows, self.gradients)
        )
        return self._replace(rows=rows, gradients=gradients)


class _DrawTable(NamedTuple):
    values: np.ndarray
    names: tuple[str, ...]
    lengths: tuple[int, ...]
    notes: tuple[Note, ...] = ()
    from_stan: bool = False
    order: np.ndarray | None = None  # the rows of the table, if they had to be sorted by chain


def _is_list_of_tables(source: Any) -> bool:
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(as_file(part) or len(getattr(part, "shape", ())) == 2 for part in source)


def _frames(source: Any, label: str) -> list[Frame]:
    if _is_list_of_tables(source) and (as_file(source[0]) or not _is_stack(source)):
        return [as_frame(part, f"chain {i + 1} of {label}") for i, part in enumerate(source)]
    return [as_frame(source, label)]


def _is_stack(tables: Sequence[Any]) -> bool:
    """Whether these are arrays of one shape, not data frames, and so one array with three axes."""
    return all(part.shape == tables[0].shape and not hasattr(part, "columns") for part in tables)


def _holds_chains(frame: Frame, chains: bool | None) -> tuple[bool, tuple[Note, ...]]:
    """Whether the first axis of an array counts chains, and a doubt if that is unclear."""
    shape = () if frame.matrix is None else frame.matrix.shape
    if chains is not None:
        return chains and len(shape) > 2, ()
    if len(shape) != 3 or shape[1] < SHORTEST_CHAIN:
        return False, ()
    if shape[0] < shape[1]:
        return True, ()
    text = (
        f"The array was read as {shape[0]:,} rows, each a matrix. If it is indexed (chain, draw, column), "
        "this p-value is wrong: pass chains=True (--chains). Otherwise pass chains=False (--no-chains)."
    )
    return False, (Note(text, "doubt"),)


def _read_one(frame: Frame, split: bool, ignore: Sequence[str]) -> _DrawTable:
    if split and frame.matrix is not None:
        tables = {f"chain {i + 1} of {frame.label}": part for i, part in enumerate(frame.matrix)}
        values = np.concatenate(numeric_samples(**tables), dtype=np.float64)
        return _DrawTable(values, tuple(positions(values.shape[1])), (frame.matrix.shape[1],) * len(tables))
    by_chain = [name for name in frame.names if name in _CHAIN_COLUMNS]
    bookkeeping = [name for name in frame.names if name.endswith("__") or (by_chain and name in _COUNTERS)]
    present = {name.casefold() for name in frame.names}
    ignore = [name for name in ignore if name.casefold() in present]
    if not (frame.file or by_chain or bookkeeping or ignore):
        values = numeric_samples(x=frame)[0].astype(np.float64, copy=False)
        return _DrawTable(values, tuple(frame.names), (len(values),))
    values, names, notes = numeric_table(frame, ignore=[*ignore, *bookkeeping, *by_chain])
    table = _DrawTable(values, tuple(names), (len(values),), tuple(notes), "lp__" in bookkeeping)
    if not by_chain:
        return table
    chain = numeric_table(frame, columns=by_chain[:1])[0][:, 0]
    order, lengths = np.argsort(chain, kind="stable"), np.unique(chain, return_counts=True)[1]
    if lengths.max() == 1:
        raise InputError(f"Column {by_chain[0]!r} does not number chains, as its name says. Rename it.")
    return table._replace(values=values[order], lengths=tuple(lengths.tolist()), order=order)


def _in_order_of(names: tuple[str, ...], table: _DrawTable) -> np.ndarray:
    place = {name: j for j, name in enumerate(table.names)}
    return table.values[:, [place[name] for name in names]]


def _read(frames: Sequence[Frame], split: bool, ignore: Sequence[str]) -> _DrawTable:
    first, *others = parts = [_read_one(frame, split, ignore) for frame in frames]
    if not others:
        return first
    for frame, part in zip(frames, parts, strict=True):
        if alone := sorted(set(part.names) ^ set(first.names)):
            raise InputError(
                f"{frames[0].label} and {frame.label} are not chains of one model: only one of them has "
                f"{listed(alone)}. Give chains with the same columns."
            )
    values = np.concatenate([_in_order_of(first.names, part) for part in parts])
    lengths = tuple(length for part in parts for length in part.lengths)
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return _DrawTable(values, first.names, lengths, tuple(notes), first.from_stan)


def _stan_diagnostics(table: _DrawTable) -> Draws | None:
    """A diagnostic file lists the parameters, their momenta, and the gradient of minus the log density."""
    d = len(table.names) // 3
    names = table.names[:d]
    if not d or table.names != tuple(prefix + name for prefix in ("", "p_", "g_") for name in names):
        return None
    note = Note("The draws and gradients are Stan's own, on its unconstrained scale.", "reading")
    return Draws(table.values[:, :d], -table.values[:, 2 * d :], names, table.lengths, (*table.notes, note))


def _matched(draws: _DrawTable, gradients: _DrawTable) -> tuple[np.ndarray, tuple[Note, ...]]:
    """The gradients in the draws' order of rows and columns."""
    if gradients.values.shape != draws.values.shape:
        raise InputError(
            f"The draws have shape {draws.values.shape} and grad_log_density {gradients.values.shape}. Give "
            "the gradient of the log density, not its value, at every row and for every column. In files, "
            "leave other columns out with --ignore."
        )
    if len(gradients.lengths) > 1 and gradients.lengths != draws.lengths:
        raise InputError("The gradients must come in the same chains as the draws, each of the same length.")
    if draws.order is not None and len(gradients.lengths) == 1:
        gradients = gradients._replace(values=gradients.values[draws.order])
    if sorted(gradients.names) == sorted(draws.names):
        return _in_order_of(draws.names, gradients), ()
    if tuple(positions(len(draws.names))) in (draws.names, gradients.names):
        return gradients.values, ()
    text = "The draws and the gradients name their columns differently, so they were matched by position."
    return gradients.values, (Note(text, "reading"),)


def draws_on_device(x: Any, gradients: Any) -> Draws | None:
    """Return draws that stay where they are, if both are finite tensors [row, column] of one shape."""
    if not (is_plain_tensor(x) and is_plain_tensor(gradients) and x.ndim == 2 and x.shape == gradients.shape):
        return None
    if not (x.isfinite().all() and gradients.isfinite().all()):
        return None
    return Draws(
        x.detach().double(), gradients.detach().double(), tuple(positions(x.shape[1])), (len(x),), ()
    )


def read_draws(
    x: Any, grad_log_density: Any, chains: bool | None, ignore: Sequence[str] = (), *, infer: bool = False
) -> Draws:
    """See `ksd_test` for the forms that the arguments take. `ignore` names columns of files.

    With `infer`, a column that plainly names each row's subject is not taken for a parameter.
    """
    if not (chains is None or isinstance(chains, bool | np.bool_)):
        raise InputError(f"chains must be True, False or None, not {chains!r}.")
    frames = _frames(x, "x")
    split, notes = _holds_chains(frames[0], chains)
    is_one_table = len(frames) == 1 and not set(frames[0].names) & set(_CHAIN_COLUMNS)
    table = typed_table(frames[0], ()) if infer and is_one_table else None
    if table and table.subject:
        ignore = [*ignore, table.subject]
    draws = _read(frames, split, ignore)
    if chains and not split and len(frames) == len(draws.lengths) == 1:
        raise InputError(
            "Chains must be indexed (chain, draw, column). For one parameter, pass x[..., None]."
        )
    stan = _stan_diagnostics(draws)
    if stan and grad_log_density is not None:
        raise InputError("These draws hold Stan's own gradients. Pass None for them (leave out --gradients).")

    if callable(grad_log_density):
        # A copy in the caller's own shape, so that a function which writes to it harms nothing.
        shape = x.shape if isinstance(x, np.ndarray) and not split else draws.values.shape
        try:
            grad_log_density = grad_log_density(draws.values.reshape(shape).copy())
        except TypeError as error:
            if not is_torch_module(grad_log_density):
                raise
            raise InputError(
                "A function for the gradients gets NumPy rows, which this PyTorch module cannot take. Pass "
                "the gradients themselves, as a tensor."
            ) from error
        draws = draws._replace(order=None)
    if not stan and (grad_log_density is None or isinstance(grad_log_density, Number)):
        raise InputError(
            "grad_log_density (--gradients) must be, or return, the gradient at every row: an array of shape "
            f"{draws.values.shape}. CmdStan writes draws with their gradients to its diagnostic_file."
        )
    sources = [] if stan else _frames(grad_log_density, "grad_log_density")
    known = {name.casefold() for frame in (*frames, *sources) for name in frame.names}
    if unknown := [name for name in ignore if name.casefold() not in known]:
        raise InputError(f"No file has the column {listed(unknown)}. Correct --ignore.")
    if stan:
        return stan

    stacked = split and sources[0].matrix is not None and sources[0].matrix.ndim > 2
    gradients, matching = _matched(draws, _read(sources, stacked, ignore))
    if draws.from_stan:
        text = (
            "Stan's output holds constrained parameters, and its gradients are in the unconstrained ones. "
            "If the model has bounds, the two do not belong together: check its diagnostic_file instead."
        )
        notes += (Note(text, "doubt"),)
    notes = (*notes, *draws.notes, *matching)
    return Draws(draws.values, gradients, draws.names, draws.lengths, notes, among_subjects(table))
