"""Compare one personalized model with several blind twins, and train each once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from sklearn.utils.parallel import delayed

from sklearn_bop._arrays import Floats
from sklearn_bop._estimators.record import FitRecord
from sklearn_bop._estimators.training import Training
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._twins.calibration import calibrate
from sklearn_bop._twins.tables import Layout
from sklearn_bop._twins.trainer import Twins


@dataclass
class Family:
    """The models of one auditor's settings and rows, each blind to other attributes.

    Every model is trained on all the rows, and on the training rows of each fold. A
    list of twins holds them in that order.

    Attributes
    ----------
    make_auditor : callable
        Turns twins, and the training that they came from, into a fitted auditor.
    calibrated : bool
        Whether the risks of every model are corrected, from its folds.
    blend_shares : sequence of float
        The blends to tally too, for a selective model.
    """

    record: FitRecord
    training: Training
    make_auditor: Callable[[Twins, Training, Sequence[float]], Any]
    calibrated: bool = False
    blend_shares: Sequence[float] = ()
    _first: list[Twins] = field(default_factory=list)

    def blind_to(self, *attribute_sets: Sequence[str]) -> Iterator[Any]:
        """Yield a fitted auditor for each set of attributes, whose twin lacks them."""
        layouts = [self.record.layout.only(names) for names in attribute_sets]
        for twins in self._twins(layouts):
            on_all_rows, *in_folds = (
                self._calibrate(twins) if self.calibrated else twins
            )
            training = replace(self.training, fold_twins=in_folds)
            yield self.make_auditor(on_all_rows, training, self.blend_shares)

    def labels(self) -> tuple[Any, Floats | None]:
        """Return each row's class and weight, which is 0 if the row is censored."""
        y, sample = self.training.trainer.y, self.training.sample
        if outcome := Censored.read(self.record.outcome or {}):
            return outcome.as_classes(y, sample.groups.codes, sample.weights)
        return y, sample.weights

    def _calibrate(self, twins: list[Twins]) -> list[Twins]:
        tests = [test for _, test in self.training.folds]
        rows = tests, self.training.trainer.X, *self.labels()
        blind = calibrate([pair.blind for pair in twins], *rows)
        personalized = calibrate([pair.personalized for pair in twins], *rows)
        return [
            replace(
                pair, blind=blind[i], personalized=personalized[i], uncalibrated=pair
            )
            for i, pair in enumerate(twins)
        ]

    def _twins(self, layouts: list[Layout]) -> Iterator[list[Twins]]:
        """Yield the twins for each layout. All share the first's personalized model."""
        training, trainer = self.training, self.training.trainer
        folds = [train for train, _ in training.folds]
        if layouts and not self._first:
            on_all_rows = training.twins(layouts[0])
            tasks = [delayed(trainer.train_twins)(layouts[0], rows) for rows in folds]
            self._first = [on_all_rows, *training.run(tasks, "Training the folds")]
        tasks = [
            delayed(trainer.train)(hidden, rows)
            for hidden in layouts
            if hidden != self._first[0].hidden
            for rows in [None, *folds]
        ]
        # Each twin is let go once it is audited: some models keep their training rows.
        models = training.run(tasks, "Training without each attribute")
        for hidden in layouts:
            if hidden == self._first[0].hidden:
                yield self._first
                continue
            pairs = zip(islice(models, len(self._first)), self._first, strict=True)
            yield [self._pair(hidden, blind, first) for blind, first in pairs]
        next(models, None)  # Reaching the end releases the workers and the bar.

    def _pair(self, hidden: Layout, blind: Any, first: Twins) -> Twins:
        """Put another blind twin beside the personalized model of `first`."""
        if first is self._first[0] or first.group_encoding == "decoupled":
            return self.training.trainer.pair(hidden, blind, first.personalized)
        # Nothing reads the caveats of a fold's twins, which can take a fit to find.
        return replace(first, blind=blind, hidden=hidden)
