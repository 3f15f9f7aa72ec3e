"""`audit`: each generator against the holdout, and against the split of the real rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._arguments import Resampling, Seed
from ..._checks.results import Break
from ..._engine.hardware import hardware
from ..._engine.jit import declare_size
from ..._notes import Note, design_note, warn_of_doubts
from ..._pipeline.run import Run
from ..._report.text import listed
from ..._table.dataset import Dataset
from ..._table.roles import Roles
from ..._table.show import percent, show
from ..._table.table import ITEM_KINDS, Table
from ..compare.results import CompareResult
from .copying import Judged, judge_copying
from .holdout import check_holdout
from .inputs import Candidate, RealRows, added_columns, named_sources, open_source
from .likeness import compare_with_holdout
from .matches import Real
from .results import AuditResult, GeneratorResult


def audit(
    train: Any,
    synthetic: Any,
    *,
    holdout: Any,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    independent: bool = False,
    given: Any = (),
    text: Any = (),
    embed: Any = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> AuditResult:
    """Rank generators of synthetic data by their likeness to real rows, and flag those that copy.

    Passing is no guarantee of privacy: a generator can reveal much about its training rows without
    repeating one.

    Args:
        train: The real rows that the generators learned from: a data frame, an array or the path of a file.
        synthetic: A mapping from each generator's name to its table, or one table.
        holdout: Real rows that no generator saw, split from the training rows at random.
        ignore: Names of columns to leave out altogether. Every other column of near-unique values is searched
            for real ones, even an identifier that is not compared. The exception is values that are easy to
            guess, such as the serial numbers 17264 or C00042.
        groups: The name of the column that identifies each row's subject, if whole subjects were held out.
        independent: Take the rows as independent, whatever they look like. By default, rows that look like
            a time series or like repeated measures are tested as such, and the result says so.
        given: Names of columns that the generators were handed. Likeness is judged beyond their mix, and they
            are not searched for copies.
        alpha: The chance to allow that any generator is flagged although none copies.
        include, text, embed, n_resamples, rng, client, n_jobs: As for `compare`.

    Returns:
        The generators, best first, each with its AUC against the holdout, its faults, and whether it copies.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> train, holdout, fresh = np.random.default_rng(0).normal(size=(3, 100, 5))
        >>> result = dt.audit(train, {"copier": train + 0.01, "honest": fresh}, holdout=holdout, rng=0)
        >>> [(generator.name, generator.leaks) for generator in result.generators]
        [('honest', False), ('copier', True)]

    References:
        Platzer and Reutterer (2021), Holdout-based empirical assessment of mixed-type synthetic data.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    roles = Roles.checked(
        ignore=ignore,
        include=include,
        given=given,
        text=text,
        groups=groups,
        independent=independent,
        items=True,
        embed=embed,
        n_jobs=n_jobs,
    )
    inputs = named_sources(synthetic)
    with hardware(n_jobs, client=client) as machine:
        first = open_source(train, "train", machine.workers)
        second = open_source(holdout, "holdout", machine.workers, first)
        # All are opened first, so that a bad file stops the run before the work.
        sources = {name: open_source(data, name, machine.workers, first) for name, data in inputs.items()}
        declare_size(
            sum(source.n_rows for source in (first, second, *sources.values())), len(first.head.names)
        )
        added = added_columns(roles.ignore, [first, second], list(sources.values()))
        roles = replace(roles, ignore=tuple(name for name in roles.ignore if name not in added))
        reference = replace(RealRows.of(first.frame(), second.frame(), roles, len(sources)), added=added)

        checked = check_holdout(reference, resampling, machine)
        notes = [*checked.doubts, *reference.table.notes, *_coverage(reference)]
        notes += [Note(checked.dependence)] if checked.dependence else []
        generators = []
        for name, source in sources.items():
            candidate, level = reference.candidate(source.frame()), alpha / len(sources)
            # Each starts from the same seed, so that its figures do not depend on the order of the names.
            run, searching = Run.of(resampling, machine), np.random.default_rng([resampling.seed, 1])
            judged = judge_copying(reference, candidate, level, checked.split, searching, machine.threads)
            dataset = Dataset.open([second, source], candidate.roles, machine.workers, run.choosing)
            comparison = compare_with_holdout(dataset, candidate, reference.table.subject, run)
            generators.append(_generator(name, reference, candidate, judged, comparison))
            notes += _design_notes(generators[-1], alpha)
            notes += [note for note in candidate.table.notes if note.kind != "left_out"]

    notes = list(dict.fromkeys(notes))
    warn_of_doubts(notes)
    ranked = _ranked(generators)
    return AuditResult(
        generators=ranked,
        passed=all(generator.rank for generator in ranked),
        holdout_pvalue=checked.pvalue,
        n_train=first.n_rows,
        n_holdout=second.n_rows,
        given=tuple(reference.given),
        alpha=resampling.alpha,
        seed=resampling.seed,
        notes=tuple(notes),
        types=reference.table.types,
    )


def _design_notes(generator: GeneratorResult, alpha: float) -> list[Note]:
    """Return a note on each of a generator's two verdicts that a design chosen by the rows has changed."""
    decisive = [n for n in generator.comparison.notes if isinstance(n, Note) and n.kind == "decisive"]
    notes = [Note(f"On the likeness of {generator.name}: {note}", "decisive") for note in decisive]
    pvalue, if_independent = generator.pvalue, generator.pvalue_if_independent
    if pvalue is not None and if_independent is not None:
        notes.append(
            design_note(
                f"On copying by {generator.name}: the real rows are dependent", pvalue, if_independent, alpha
            )
        )
    return [note for note in notes if note.kind == "decisive"]


def _coverage(reference: RealRows) -> list[Note]:
    """Return notes on which of the columns that are left out were searched, and which were not."""
    notes, table = [], reference.table
    apart = [field.column.name for field in table.fields if field.role in ("identifier", "text", "period")]
    if apart:
        notes.append(
            Note(f"Searched for verbatim values all the same, serial numbers aside: {listed(apart)}.")
        )
    unsearched = [*reference.ignored, *reference.given]
    if unsearched:
        notes.append(Note(f"Not searched for copies: {listed(unsearched)}.", "left_out"))
    return notes


def _never_produced(candidate: Candidate, real_rows: Real, alpha: float) -> list[str]:
    """Name the real categories that so many synthetic rows would hardly all miss by chance."""
    table, groups = candidate.table, real_rows.any_groups
    n_real, n_rows = sum(table.sizes[:-1]), table.sizes[-1]
    categories = {c: table.columns[c] for c in candidate.searched if table.columns[c].kind == "category"}
    n_levels, found = sum(len(column.levels) for column in categories.values()), []
    for c, column in categories.items():
        cells = np.split(table.values[:, c], [n_real])
        # The rows of one subject come and go together, so each subject counts once.
        by_subject = cells[0] if groups is None else np.unique(np.c_[cells[0], groups], axis=0)[:, 0]
        real, generated, holders = (
            np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=len(column.levels))
            for codes in (*cells, by_subject)
        )
        chance = (n_real / (n_real + n_rows)) ** holders
        absent = np.flatnonzero((generated == 0) & (chance * n_levels <= alpha))
        if len(absent):
            names = [column.levels[level] for level in absent[np.argsort(-real[absent], kind="stable")]]
            share = percent(real[absent].sum() / n_real)
            found.append(f"{column.name} is never {listed(names)}: {share} of the real rows")
    return found


def _lacked(found: Break, table: Table) -> str:
    """Reword a break in the holdout's rows, which are sound, as something that the generator lacks."""
    share = f"{percent(found.share)} of the holdout's rows"
    if found.kind == "duplicates":
        return f"{found.column} seldom repeats a value, as it does in {share}"
    if found.kind != "stuck":
        return f"{found.column}: {found.summary}"
    for c, column in enumerate(table.columns):
        if column.name == found.column and column.kind not in ITEM_KINDS:
            values, counts = np.unique(table.split(table.values)[1][list(found.rows), c], return_counts=True)
            commonest = show(column, values[counts.argmax()])
            return f"{column.name} is too seldom at values such as {commonest}: {share}"
    return f"{found.column} is too seldom at its common values: {share}"


def _generator(
    name: str, reference: RealRows, candidate: Candidate, judged: Judged, comparison: CompareResult
) -> GeneratorResult:
    lost = _never_produced(candidate, reference.real, comparison.alpha)
    lost += [
        _lacked(b, candidate.table) for b in comparison.breaks if b.sample == "x" and b.kind != "category"
    ]
    vanished = [segment.summary for segment in comparison.segments if segment.share_y < segment.share_x]
    return GeneratorResult(
        name=name,
        rank=None,
        n_rows=candidate.table.sizes[-1],
        auc=comparison.effect.auc,
        low=comparison.effect.low,
        high=comparison.effect.high,
        **judged._asdict(),
        columns=tuple(column for column in comparison.columns if column.reject),
        pairs=tuple(pair for pair in comparison.pairs if pair.reject),
        breaks=tuple(found for found in comparison.breaks if found.sample == "y"),
        gone=tuple(candidate.gone),
        lacks=(*lost, *vanished),
        comparison=comparison,
    )


def _ranked(generators: list[GeneratorResult]) -> tuple[GeneratorResult, ...]:
    """Rank by the top of the AUC's interval, so that neither few rows nor few columns are an advantage."""

    def is_sound(generator: GeneratorResult) -> bool:
        return generator.leaks is False and generator.high is not None

    def key(generator: GeneratorResult) -> tuple[bool, bool, int, float]:
        high = math.inf if generator.high is None else generator.high
        return bool(generator.leaks), not is_sound(generator), len(generator.gone), high

    ordered = enumerate(sorted(generators, key=key), 1)
    return tuple(
        replace(generator, rank=rank if is_sound(generator) else None) for rank, generator in ordered
    )
