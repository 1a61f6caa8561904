"""Make a tally from others: coarser groups, or more rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.means import Changes
from sklearn_bop._tally.scoring import ClassPair
from sklearn_bop._tally.sums import Counts, Moments
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote


def check_same_setting(setting: str, mine: object, theirs: object) -> None:
    """Refuse to add audits that answer different questions."""
    if mine != theirs:
        raise ValueError(
            f"Cannot add audits with different {argument(setting)}: {mine!r} and "
            f"{theirs!r}. Audit both batches with the same settings."
        )


def coarsened(tally: Tally, positions: Sequence[int]) -> Tally:
    """Keep only the attributes at `positions`."""
    if tally.design.overlap is not None and len(positions) < len(tally.attributes):
        raise ValueError(
            "This audit cannot be regrouped: some clusters span groups, so the sums of "
            "coarser groups do not follow from these. Audit the rows again, with the "
            "attributes you want."
        )
    attributes = tuple(tally.attributes[i] for i in positions)
    bins = {name: tally.bins[name] for name in attributes if name in tally.bins}
    codes = group_rows({str(i): tally.attribute_codes[i] for i in positions}, {}).codes
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes[::-1]] = np.arange(len(codes))[::-1]
    keys = [tuple(tally.groups[at][i] for i in positions) for at in examples]
    return replace(tally, attributes=attributes, bins=bins).pooled_into(keys, codes)


def merged(one: Tally, other: Tally) -> Tally:
    """Add two disjoint batches of rows."""
    if one.design.clustered or other.design.clustered:
        raise ValueError(
            f"Cannot add audits with {argument('clusters')}: a cluster may have rows "
            "in both, which the sums cannot show. Audit all the rows together."
        )
    if one.cut_offs or other.cut_offs:
        raise ValueError(
            f"Cannot add audits with {argument('capacity')}: each batch has cut-offs "
            "of its own, and the top share of all the rows does not follow from their "
            "sums. Audit all the rows together, or fix the cut-offs beforehand and "
            "pass each batch's decisions."
        )
    for setting, mine, theirs in (
        ("metric", one.metric.title, other.metric.title),
        ("attributes", one.attributes, other.attributes),
        ("group_bins", one.bins, other.bins),
        ("threshold", one.rule.threshold, other.rule.threshold),
        ("pos_label", one.pos_label, other.pos_label),
        ("use of sample_weight", one.design.weighted, other.design.weighted),
    ):
        check_same_setting(setting, mine, theirs)
    one, other = _with_same_pair(*_with_same_classes(one, other))
    if _description(one) != _description(other):
        one, other = one.undescribed(), other.undescribed()
    if one.class_weights is not None and other.class_weights is not None:
        weights = dict(one.class_weights)
        for value, weight in other.class_weights.items():
            weights[value] = weights.get(value, 0) + weight
        one = replace(one, class_weights=weights)
    added = other.parts()
    parts = {name: sums.followed_by(added[name]) for name, sums in one.parts().items()}
    return replace(one, **parts).pooled([*one.groups, *other.groups])


def _description(tally: Tally) -> tuple[object, ...]:
    """Say which sums a tally has. Those that describe must be in both or neither."""
    return tally.parts().keys(), tally.risk_class, tally.class_weights is None


def _different_classes(one: Sequence[Value], other: Sequence[Value]) -> ValueError:
    return ValueError(
        f"Cannot add audits with different classes: [{quote(one)}] and "
        f"[{quote(other)}]. Give both the same {argument('labels')}."
    )


def _with_same_classes(one: Tally, other: Tally) -> tuple[Tally, Tally]:
    """Line up the class counts of a real-valued loss."""
    if one.classes == other.classes:
        return one, other
    classes = tuple(sorted({*one.classes, *other.classes}, key=value_order))
    # A batch of a binary problem may hold one class; nothing else may differ.
    if len(classes) > 2 or not (one.classes and other.classes):
        raise _different_classes(one.classes, other.classes)

    def widened(tally: Tally) -> Tally:
        assert isinstance(tally.sums, Moments)
        counts = np.zeros((len(tally.groups), len(classes)), dtype=np.int64)
        counts[:, [classes.index(c) for c in tally.classes]] = tally.sums.class_counts
        sums = replace(tally.sums, class_counts=counts)
        return replace(tally, sums=sums, classes=classes)

    return widened(one), widened(other)


def _with_same_pair(one: Tally, other: Tally) -> tuple[Tally, Tally]:
    """Line up the decisions' counts by class, or drop them if that cannot be done."""
    if one.class_pair == other.class_pair:
        return one, other
    pairs = [tally.class_pair or () for tally in (one, other)]
    classes = sorted({*pairs[0], *pairs[1]} - {None}, key=value_order)
    pair, multiclass = None, one.multiclass or other.multiclass or len(classes) > 2
    if all(pairs) and one.pos_label is not None:
        pair = ClassPair.of([] if multiclass else classes, one.pos_label)
    elif all(pairs) and len(classes) <= 2:
        complete = (ClassPair(*p) for p in pairs if None not in p)
        pair = next(complete, ClassPair.of(classes, classes[-1]))

    def lined_up(tally: Tally) -> Tally:
        tally = replace(tally, multiclass=multiclass)
        own, counts = tally.class_pair, tally.by_class
        if own is None or counts is None or (pair and pair.positive == own.positive):
            return replace(tally, class_pair=pair)
        if tally.sampling is not None or (pair is None and tally.metric.balanced):
            raise _different_classes(*([c for c in p if c is not None] for p in pairs))
        if pair is not None:
            swapped = Counts(*(values[:, ::-1] for values in counts.arrays().values()))
            return replace(tally, class_pair=pair, by_class=swapped)
        differ = (counts.wins + counts.losses).sum(axis=1)
        sizes = zip(own, counts.n.sum(axis=0).tolist(), strict=True)
        return replace(
            tally,
            class_pair=None,
            by_class=None,
            changes=Changes(differ, differ.astype(np.float64)),
            class_weights={value: float(n) for value, n in sizes if value is not None},
        )

    return lined_up(one), lined_up(other)
