"""Keep pickles loading, wherever the code moves and whatever parameters it gains.

A pickle names its classes. Ours are named after this module, or after the package if
they are public, and never after their own files. So moving a class needs no change
here; renaming one, or a part of its state, needs a line in the tables below.
"""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from sklearn_bop._audit.storage import write_tally

State = dict[str, Any]

_CLASSES: dict[str, type] = {}
_RENAMED = {"Training": "FitRecord", "DecoupledModels": "DecoupledModel"}
# The first release named each class after its file in `_estimators`.
_FIRST_HOMES = {
    "auditor": ["PersonalizationAuditor"],
    "constants": ["DropConstantColumns"],
    "decoupled": ["DecoupledModels"],
    "disclosure": ["DisclosureTable"],
    "evaluation": ["Training"],
    "layout": ["Layout"],
    "scorers": ["BopScorer", "audit_estimator", "make_bop_scorer"],
    "seen": ["SeenRows"],
    "selective": ["SelectivePersonalizer"],
    "views": ["AllColumns", "EncodeAttributes", "HoldConstant", "SelectColumns"],
}


class Stored:
    """The base of every class that can end up in a user's pickle.

    A parameter that the stored state lacks gets its default. Give any other new part
    of the state a default on the class.
    """

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if cls.__module__.partition(".")[0] == "sklearn_bop":
            _CLASSES[cls.__name__] = cls
            public = cls.__name__ in sys.modules["sklearn_bop"].__all__
            cls.__module__ = "sklearn_bop" if public else __name__

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        for kind in type(self).__mro__:
            if kind.__name__ in _UPGRADES:
                _UPGRADES[kind.__name__](state)
            if inspect.isfunction(constructor := vars(kind).get("__init__")):
                for name, found in inspect.signature(constructor).parameters.items():
                    if found.default is not found.empty:
                        state.setdefault(name, found.default)
        vars(self).update(state)


def _upgrade_comparison(state: State) -> None:
    if "_training" not in state:
        return
    state["_record"] = state.pop("_training")
    if (audit := state.get("_out_of_fold")) is not None:
        state["_out_of_fold"] = write_tally(audit._findings.tally, audit._provenance)


def _upgrade_decoupled(state: State) -> None:
    if "models" in state:
        models, fallback = state.pop("models"), state["fallback"]
        state.update(view=fallback[0], estimator=fallback[-1], fallback_=fallback)
        state.update(groups_=list(models), models_=list(models.values()))


_UPGRADES: dict[str, Callable[[State], None]] = {
    "TwinEstimator": _upgrade_comparison,
    "DecoupledModel": _upgrade_decoupled,
}


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        estimators = import_module("sklearn_bop._estimators")  # defines every class
        found = _CLASSES.get(_RENAMED.get(name, name), vars(estimators).get(name))
        if found is not None:
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def restore_first_homes() -> None:
    """Put each class where the first release's pickles look for it."""
    for file, names in _FIRST_HOMES.items():
        path = f"sklearn_bop._estimators.{file}"
        if path not in sys.modules and find_spec(path) is None:
            sys.modules[path] = ModuleType(path)
        vars(import_module(path)).update({name: __getattr__(name) for name in names})
