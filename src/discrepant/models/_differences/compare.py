"""`compare_networks`: a score test by permutation, which each edge's own estimates must confirm."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..._arguments import Resampling, Seed
from ..._engine.spread import centre_and_scale
from ..._engine.workers import one_blas_thread
from ..._errors import InputError
from ..._inference.autocorrelation import correlation_times
from ..._inference.designs.base import Design
from ..._inference.designs.blocks import inferred_blocks
from ..._inference.designs.choose import choose
from ..._inference.designs.weighted import weighted
from ..._inference.pvalues import combine, step_down_pvalues
from ..._notes import Note, design_note, warn_of_doubts
from ..._report.text import quoted
from ..._sources.frame import Frame
from ..._sources.source import Source
from ..._table.load import read_samples
from ..._table.pairing import with_key
from ..._table.roles import Roles
from ..._table.subjects import subject_codes
from .._base import Model, checked_settings
from .._graphs.base import Graph
from .._graphs.gaussian import GaussianDensity, GaussianGraph
from .._graphs.mixed.density import MixedDensity
from .._graphs.network import GraphDensity
from .._graphs.partials import present_shares
from .._hidden.ratios import LogRatios, choose_network
from .._reading import RowReader
from .._rows import ModelRows, in_memory, serial_effects, survey_columns
from .._units import FEWEST_UNITS
from .hidden import hidden_evidence
from .influence import linearise, visible
from .results import EdgeDifference, NetworksResult
from .sizes import measure
from .statistic import edge_evidence
from .weighted import flipped_evidence

# The weights of the largest difference, and of the sum of all, which finds many small ones.
_WEIGHTS = np.array([0.7, 0.3])
_MOST_VALUES = 5e7  # Edges times resamples: each copy of the resampled statistics then takes 400 MB.
_LEAST_BULK = 0.9  # A column has heavy tails if its winsorised spread is below this share of its full one.
_SPARE_ROWS = 5  # Beyond the number of columns. With fewer, partial correlations are mostly noise.


def _family(model: Model | None) -> tuple[type[GraphDensity], dict[str, Any], list[Note]]:
    model = GaussianGraph() if model is None else model
    if not isinstance(model, Graph) or model._DENSITY not in (GaussianDensity, MixedDensity):
        raise InputError(
            "model must be a GaussianGraph() or a MixedGraph(), whose edges do not depend on units or means, "
            f'not {type(model).__name__}. For skewed columns or counts, use GaussianGraph(transform="rank").'
        )
    settings = checked_settings(model)
    text = "The penalty was not used: its choice of edges would differ by chance, and bias the weights."
    return model._DENSITY, settings | {"penalty": 0.0}, [Note(text)] if settings["penalty"] else []


@contextmanager
def _own_network(rows: ModelRows, label: str) -> Iterator[None]:
    """Refuse a sample with too few rows, and name it in any error of the enclosed work."""
    needed = len(rows.names) + rows.n_covariates + _SPARE_ROWS
    if rows.effective < needed:
        raise InputError(
            f"{label} has {rows.effective:,} {'usable' if rows.weights is None else 'effective'} rows, and"
            f" a network of {len(rows.names):,} columns needs "
            f"at least {needed:,}. Add rows, or leave columns out."
        )
    try:
        yield
    except InputError as error:
        raise InputError(f"{label} has no network of its own. {error}") from None


def _log_ratios(rows: ModelRows, label: str) -> LogRatios:
    with _own_network(rows, label):
        return cast(LogRatios, rows.unsettled)


def _fit(family: type[GraphDensity], settings: dict[str, Any], rows: ModelRows, label: str) -> GraphDensity:
    """The unpenalised fit, without its edge tests."""
    with _own_network(rows, label):
        graph = family.start(settings, rows, survey_columns(rows)).blank(split=False)
        (sums,) = graph.fold_sums(rows, split=False)
        problem = graph.problem(sums)
        if obstacle := graph.obstacle(problem):
            raise InputError(f"The reason is that {obstacle}. Leave it out.")
        graph, solution = graph.solve(sums, problem, 0.0, False, None)
        if not solution.converged:
            raise InputError("Some columns nearly determine each other. Leave one out.")
    return graph


def _require_same_levels(fits: Sequence[GraphDensity]) -> None:
    x, y = fits
    if isinstance(x, MixedDensity) and isinstance(y, MixedDensity):
        for column, in_x, in_y in zip(x.coding.read_as, x.coding.values, y.coding.values, strict=True):
            if not np.array_equal(in_x, in_y):  # type: ignore[arg-type]
                raise InputError(
                    f"Column {quoted(column.name)} has a category in one sample only, so its edges cannot be "
                    "compared. Merge categories, leave those rows out, or ignore the column."
                )


def _pooled_rows(fits: Sequence[GraphDensity], samples: Sequence[ModelRows]) -> np.ndarray:
    """Stack the samples, each in the units of its own spreads.

    A few rows decide the standard deviation of a heavy-tailed column, which would leave the other rows on
    unlike scales in the two samples. So such a column is scaled by the spread of its bulk.
    """
    parts = [fit.standardise(rows.with_blanks()) for fit, rows in zip(fits, samples, strict=True)]
    if isinstance(fits[0], GaussianDensity) and not fits[0].preparation.margins and not _weights(samples):
        spreads = np.array([centre_and_scale(z)[1] for z in parts])
        spreads[:, spreads.min(axis=0) > _LEAST_BULK] = 1
        parts = [z / spread for z, spread in zip(parts, spreads, strict=True)]
    return np.vstack(parts)


def _evidence(
    pooled: GraphDensity, x: np.ndarray, sample: np.ndarray, design: Design, order: np.ndarray
) -> np.ndarray:
    """Return evidence [edge, 1 + resample] from influences at the pooled fit, which permutations keep."""
    z, units = pooled.standardise(x), design.units
    scores = linearise(pooled, z[order], units.offsets)
    evidence = edge_evidence(scores.influence, scores.sizes, units, units.labels)

    # Where the samples differ much, the pooled fit suits neither, and its influences stray for edges that do
    # not differ. So no edge gets more evidence than the two samples' own fits give it.
    separate = np.empty_like(scores.influence)
    for side in (0, 1):
        in_side, rows = units.labels[:, 0] == side, order[sample[order] == side]
        fit = pooled.relearn(_as_rows(x[sample == side], pooled))
        offsets = np.r_[0, np.cumsum(units.sizes[in_side])]
        linear = linearise(fit, z[rows], offsets)
        influence = linear.influence / present_shares(z[rows])
        if design.unit == "group":
            # A large group draws the fit towards itself. This is about what leaving it out would do.
            influence /= visible(fit, z[rows], offsets)
        separate[in_side] = influence + np.outer(units.sizes[in_side], linear.coefficients)
    confirmed = edge_evidence(separate, scores.sizes, units, units.labels[:, :1])
    evidence[:, 0] = np.minimum(evidence[:, 0], confirmed[:, 0])
    return evidence


def _serial_ceiling(fits: Sequence[GraphDensity], samples: Sequence[ModelRows]) -> np.ndarray:
    """Return the most evidence that each partial correlation of two series has, by Bartlett's variance."""
    pairs = np.triu_indices(len(fits[0].names), 1)
    x, y = (np.arctanh(fit.weights()[pairs]) for fit in fits)
    return (x - y) ** 2 / sum(serial_effects(rows.whole())[pairs] / rows.n for rows in samples) / 2


def _as_rows(x: np.ndarray, like: GraphDensity) -> ModelRows:
    blanks = np.isnan(x)
    names = like.names + (like.preparation.given if like.GIVEN == "columns" else ())
    rows = in_memory(np.where(blanks, 0.0, x), names)
    return replace(rows, blanks=blanks if blanks.any() else None, preparation=like.preparation)


def _weights(samples: Sequence[ModelRows]) -> list[np.ndarray]:
    return [rows.weights for rows in samples if rows.weights is not None]


def _weighted_design(
    samples: Sequence[ModelRows],
    groups: Sequence[np.ndarray],
    resampling: Resampling,
    rng: np.random.Generator,
) -> Design:
    """The clusters are the `groups`, or else the blocks of a series, or else single rows."""
    blocks = [rows.units for rows in samples if rows.is_series and rows.units is not None]
    clusters = groups or [units + side * len(blocks[0]) for side, units in enumerate(blocks)]
    unit = "group" if groups else "block" if blocks else "row"
    design = weighted(_weights(samples), clusters, unit, resampling.n_resamples, rng)
    design.require_reach(resampling.alpha)
    return design


def _design(
    samples: Sequence[ModelRows], roles: Roles, resampling: Resampling, rng: np.random.Generator
) -> Design:
    groups = [rows.groups for rows in samples if rows.groups is not None]
    if _weights(samples):
        return _weighted_design(samples, groups, resampling, rng)
    times = np.max([correlation_times(rows.whole()) for rows in samples], axis=0) if roles.ordered else None
    sizes = [rows.n for rows in samples]
    return choose(sizes, groups, times, samples[0].names, resampling, rng, paired=roles.paired)


def _inferred_design(
    samples: Sequence[ModelRows], resampling: Resampling, rng: np.random.Generator
) -> Design:
    """Return the design for the dependence that either sample shows."""
    sizes, shown = [rows.n for rows in samples], [rows.dependence for rows in samples]
    if times := [dependence.time for dependence in shown if dependence and dependence.time]:
        if _weights(samples):
            series = [rows.in_blocks(max(times), FEWEST_UNITS) for rows in samples]
            return _weighted_design(series, [], resampling, rng)
        return inferred_blocks(sizes, max(times), resampling, rng)
    keys = [
        np.arange(n) if dependence is None or dependence.groups is None else dependence.groups
        for dependence, n in zip(shown, sizes, strict=True)
    ]
    if _weights(samples):
        return _weighted_design(samples, subject_codes(keys), resampling, rng)
    return choose(sizes, subject_codes(keys), None, samples[0].names, resampling, rng, paired=False)


def _notes(samples: Sequence[ModelRows], labels: Sequence[str]) -> list[Note]:
    """Merge the samples' notes, naming the sample where a note holds for only one."""
    counts = Counter(note for sample in samples for note in sample.notes)
    notes = [
        note if counts[note] > 1 else Note(f"In {label}: {note}", note.kind)
        for sample, label in zip(samples, labels, strict=True)
        for note in sample.notes
    ]
    return list(dict.fromkeys(notes))


def compare_frames(
    frames: Sequence[Frame], model: Model | None, roles: Roles, resampling: Resampling
) -> NetworksResult:
    """`compare_networks`, once its arguments are read."""
    family, settings, notes = _family(model)
    labels, (drawing, shuffling) = [frame.title or frame.label for frame in frames], resampling.streams(2)
    roles = with_key(roles, [Source.of(frame, frame.label) for frame in frames])
    notes += roles.notes
    if roles.paired and roles.groups is None and frames[0].n_rows == frames[1].n_rows:
        # As groups, pairs stay together when incomplete rows are dropped.
        roles = replace(roles, groups=[np.arange(frames[0].n_rows)] * 2)
    samples = RowReader(family, settings, roles).samples(frames)
    if family.IMPUTES and any(rows.blanks is not None for rows in samples):
        raise InputError(
            f'Networks of a {family.FAMILY} cannot be compared with modelled blanks. Use incomplete="drop" '
            '(--incomplete drop), or GaussianGraph(transform="rank") for numbers, ratings and booleans.'
        )
    sizes, names = [sample.n for sample in samples], samples[0].names
    names = tuple(name for name in names if name not in samples[0].preparation.given)
    if len(names) < 2:
        raise InputError("A network needs at least 2 columns that both samples have, and there is only one.")
    first, second = np.triu_indices(len(names), 1)
    if len(first) * resampling.n_resamples > _MOST_VALUES:
        raise InputError(
            f"{len(first):,} edges allow at most {int(_MOST_VALUES / len(first)):,} resamples. Use fewer "
            "resamples, or fewer columns."
        )

    with one_blas_thread():
        if samples[0].preparation.log_ratios:
            choose_network(list(map(_log_ratios, samples, labels)))
        fits = [_fit(family, settings, side, label) for side, label in zip(samples, labels, strict=True)]
        _require_same_levels(fits)
        design = _design(samples, roles, resampling, drawing)
        x, weights, pooled = _pooled_rows(fits, samples), _weights(samples), None
        if all(rows.hidden is None for rows in samples):
            stacked = _as_rows(x, fits[0]).weighted(np.concatenate(weights) if weights else None)
            pooled = _fit(family, settings, stacked, "The pooled table")

        def test(design: Design) -> tuple[Design, np.ndarray, np.ndarray, float]:
            order = design.units.order(sizes, shuffling)
            if pooled is None:
                evidence = hidden_evidence(fits, samples, design.units, order)
            elif weights:
                evidence = flipped_evidence(pooled, fits, x, weights, design, order)
            else:
                evidence = _evidence(pooled, x, np.repeat([0, 1], sizes), design, order)
            if design.unit == "block" and family is GaussianDensity:
                evidence[:, 0] = np.minimum(evidence[:, 0], _serial_ceiling(fits, samples))
            totals = np.stack([evidence.max(axis=0), evidence.sum(axis=0)])
            return design, evidence, *combine(totals, weights=_WEIGHTS)

        design, evidence, overall, pvalue = test(design)
        if_independent, shown = None, [rows.dependence for rows in samples if rows.dependence]
        if dependence := max(shown, key=lambda each: each.time or 0, default=None):
            try:
                tested = test(_inferred_design(samples, resampling, drawing))
            except InputError as error:
                notes.append(dependence.not_allowed_for(error))
            else:
                if_independent, (design, evidence, overall, pvalue) = pvalue, tested
                notes.insert(0, design_note(dependence.reason, pvalue, if_independent, resampling.alpha))
        (low, high), strength = measure(fits, samples, design, resampling.alpha)
    # No edge gets a smaller p-value than the whole test.
    pvalues = step_down_pvalues(evidence, pvalue)
    in_x, in_y = (fit.weights()[first, second].tolist() for fit in fits)
    edges = (
        EdgeDifference(
            (names[first[e]], names[second[e]]),
            in_x[e],
            in_y[e],
            float(pvalues[e]),
            bool(pvalues[e] <= resampling.alpha),
            float(low[e]),
            float(high[e]),
        )
        for e in np.argsort(-evidence[:, 0], kind="stable")
    )
    return NetworksResult(
        method="networks",
        **resampling.outcome(overall, pvalue),
        exact=False,
        pvalue_if_independent=if_independent,
        notes=(*_notes(samples, labels), *notes, *design.notes),
        edges=tuple(edges),
        strength=strength,
        columns=names,
        model=family.FAMILY,
        n_x=sizes[0],
        n_y=sizes[1],
        unit=design.unit,
        effective_rows=tuple(float(weight.sum()) for weight in weights) or None,
    )


def compare_networks(
    x: Any,
    y: Any,
    *,
    model: Graph | None = None,
    groups: Any = None,
    paired: bool = False,
    ordered: bool = False,
    independent: bool = False,
    given: Any = (),
    weights: Any = None,
    counts: Any = None,
    ignore: Any = (),
    include: Any = (),
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
) -> NetworksResult:
    """Test whether two samples have the same network, and name the edges that differ.

    The columns' units and means do not matter. The level is approximate.

    Args:
        x: An array, a data frame or the path of a file.
        y: Another. Columns are matched by name if both have names, and otherwise by position.
        model: A `GaussianGraph`, the default, or a `MixedGraph`. Only its settings are used, such as
            `transform` and `incomplete`, and never its penalty.
        groups: A column's name, or an array of labels for each sample. Rows of one group, such as a
            subject's, may depend on each other.
        paired: The same groups, or without groups the same rows, are in both samples, as for `compare`.
        ordered: Each sample is a time series.
        independent: Take the rows as independent, whatever they look like. Without this, `groups`, `paired`
            or `ordered`, the rows themselves show whether they need groups or blocks.
        given: The names of covariates, which are regressed out of each sample.
        weights: Survey weights, as for `compare`. They need a `GaussianGraph`.
        counts: The number of equal rows that each row stands for, as for `compare`.
        ignore: Columns to leave out.
        include: Columns to keep although they look like identifiers.
        n_resamples: The number of permutations. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow, for the verdict and for all edges together.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.

    Returns:
        The verdict, a test of overall strength, and every edge with its two weights and an interval for
        their difference, strongest evidence first.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 4))
        >>> y[:, 1] += y[:, 0]
        >>> result = dt.compare_networks(x, 10 * y + 5, rng=0)
        >>> [edge.names for edge in result.edges if edge.reject]
        [('0', '1')]

    References:
        Chung and Romano (2013), Exact and asymptotically robust permutation tests.
        Westfall and Young (1993), Resampling-based multiple testing.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    roles = Roles.checked(
        ignore=ignore,
        include=include,
        given=given,
        groups=groups,
        paired=bool(paired),
        ordered=ordered,
        independent=independent,
        weights=weights,
        counts=counts,
    )
    result = compare_frames(read_samples([x, y]), model, roles, resampling)
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result
