"""Keep users' pickles loading, wherever the code moves and whatever it gains.

A pickle names each class by its module. When a class moves or is renamed, its old name
gets a line in `_STORED_NAMES`. `tests/test_pickles.py` fails until it has one.
"""

import inspect
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Self

State = dict[str, Any]

# From the name in a stored pickle to the name today, both within the package.
_STORED_NAMES = {
    # The first release.
    "_audit.findings.ThresholdTestResult": "_results.results.ThresholdTestResult",
    "_estimators.constants.DropConstantColumns": "_twins.views.DropConstantColumns",
    "_estimators.decoupled.DecoupledModels": "_twins.decoupled.DecoupledModel",
    "_estimators.evaluation.Training": "_estimators.record.FitRecord",
    "_estimators.layout.Layout": "_twins.tables.Layout",
    "_estimators.views.AllColumns": "_twins.views.AllColumns",
    "_estimators.views.EncodeAttributes": "_twins.views.EncodeAttributes",
    "_estimators.views.HoldConstant": "_twins.views.HoldConstant",
    "_estimators.views.SelectColumns": "_twins.views.SelectColumns",
    # The second release named its private classes after this module.
    "_pickles.AllColumns": "_twins.views.AllColumns",
    "_pickles.BopScorer": "_estimators.scorers.BopScorer",
    "_pickles.DecoupledModel": "_twins.decoupled.DecoupledModel",
    "_pickles.DisclosureTable": "_estimators.disclosure.DisclosureTable",
    "_pickles.DropConstantColumns": "_twins.views.DropConstantColumns",
    "_pickles.EncodeAttributes": "_twins.views.EncodeAttributes",
    "_pickles.FitRecord": "_estimators.record.FitRecord",
    "_pickles.HoldConstant": "_twins.views.HoldConstant",
    "_pickles.Layout": "_twins.tables.Layout",
    "_pickles.RenumberedClasses": "_twins.untrained.RenumberedClasses",
    "_pickles.SeenRows": "_estimators.seen.SeenRows",
    "_pickles.SelectColumns": "_twins.views.SelectColumns",
}


class Stored:
    """The base of every class that a fitted estimator holds.

    A parameter that the stored state lacks gets its default. Give any other new part
    of the state a default on the class, or convert old states in `_upgrade`.
    """

    @staticmethod
    def _upgrade(state: State) -> None:
        """Bring the state from an earlier release up to date, in place."""

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        for kind in type(self).__mro__:
            if "_upgrade" in vars(kind):
                vars(kind)["_upgrade"](state)
            if inspect.isfunction(constructor := vars(kind).get("__init__")):
                for name, found in inspect.signature(constructor).parameters.items():
                    if found.default is not found.empty:
                        state.setdefault(name, found.default)
        vars(self).update(state)


class PartlyStored(Stored):
    """An immutable value, some of whose fields describe single people.

    Those stay in memory. Pickle, joblib and skops store None in their place, while a
    copy within the process keeps them.
    """

    _IN_MEMORY: ClassVar[tuple[str, ...]]

    def __getstate__(self) -> State:
        return vars(self) | dict.fromkeys(self._IN_MEMORY)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _find(module: str, name: str) -> Any:
    """Return the class that a pickle calls `name` in `module`."""
    stored = f"{module.removeprefix('sklearn_bop.')}.{name}"
    if stored not in _STORED_NAMES:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, name = _STORED_NAMES[stored].rpartition(".")
    return getattr(import_module(f"sklearn_bop.{home}"), name)


def restore_old_modules() -> None:
    """Let pickles import the modules that are gone, and find their classes there."""
    for stored in _STORED_NAMES:
        path = f"sklearn_bop.{stored.rpartition('.')[0]}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module)["__getattr__"] = partial(_find, path)
