"""Add the tallies of two disjoint batches of rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.parts import ByClass, Changed, ClassWeights, Placebos
from sklearn_bop._tally.scoring import ClassPair
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.sums import Changes, Counts, Moments
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote


def check_same_setting(setting: str, mine: object, theirs: object) -> None:
    """Refuse to add audits that answer different questions."""
    if mine != theirs:
        raise ValueError(
            f"Cannot add audits with different {argument(setting)}: {mine!r} and "
            f"{theirs!r}. Audit both batches with the same settings."
        )


def merge_tallies(one: Tally, other: Tally) -> Tally:
    """Return the tally of both batches together, or refuse with the reason."""
    if one.rule.capacity is not None or other.rule.capacity is not None:
        raise ValueError(
            f"Cannot add audits with {argument('capacity')}: each batch has cut-offs "
            "of its own, and the top share of all the rows does not follow from their "
            "sums. Audit all the rows together, or fix the cut-offs beforehand and "
            "pass each batch's decisions."
        )
    for part in (*one.parts, *other.parts):
        part.check_adds()
    mine, theirs = _settings(one), _settings(other)
    for name in mine | theirs:
        check_same_setting(name, mine.get(name), theirs.get(name))
    one, other = one.without(Placebos), other.without(Placebos)
    if one.part(Shuffles) or other.part(Shuffles):
        # A batch without shuffles adds nothing to those of the other.
        one, other = (t.having(t.part(Shuffles) or Shuffles()) for t in (one, other))
    one, other = _with_same_pair(*_with_same_classes(one, other))
    if _description(one) != _description(other):
        one, other = one.undescribed(), other.undescribed()
    both = one.followed_by(other)
    return both.pooled(both.groups)


def _settings(tally: Tally) -> dict[str, object]:
    return {
        "metric": tally.metric.title if tally.metric.custom else tally.metric.name,
        "attributes": tally.attributes,
        "group_bins": tally.bins,
        "threshold": tally.rule.settings()["threshold"],
        **tally.outcome.settings(),
        "pos_label": tally.pos_label,
        "use of sample_weight": tally.design.weighted,
    }


def _description(tally: Tally) -> tuple[object, ...]:
    """Say which parts a tally has. Those that describe must be in both or neither."""
    return set(map(type, tally.parts)), tally.means and tally.positive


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
        if own is None or counts is None:
            return tally
        if pair and pair.positive == own.positive:
            return tally.having(ByClass(counts, pair))
        if tally.sampling is not None or (pair is None and tally.metric.balanced):
            raise _different_classes(*([c for c in p if c is not None] for p in pairs))
        if pair is not None:
            swapped = Counts(*(values[:, ::-1] for values in counts.arrays().values()))
            return tally.having(ByClass(swapped, pair))
        differ = (counts.wins + counts.losses).sum(axis=1)
        return tally.without(ByClass).having(
            Changed(Changes(differ, differ.astype(np.float64))),
            _class_weights(own, counts),
        )

    return lined_up(one), lined_up(other)


def _class_weights(pair: ClassPair, counts: Counts) -> ClassWeights:
    """Count the rows of each of two classes, and how often each model names it."""
    rows, blind = counts.n.sum(axis=0), counts.blind_errors.sum(axis=0)
    personalized = blind + (counts.losses - counts.wins).sum(axis=0)
    # An error on a row of one class names the other.
    named = [rows - errors + errors[::-1] for errors in (blind, personalized)]
    present = [i for i, value in enumerate(pair) if value is not None]
    totals = [each[present] for each in (rows, *named)]
    return ClassWeights.of([pair[i] for i in present], totals)
