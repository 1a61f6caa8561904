"""No public name, argument, default or flag of a release is gone or changed."""

from pathlib import Path

import pytest

import sklearn_bop

from . import surface
from .corrections import assert_kept
from .releases import RELEASES

pytestmark = [pytest.mark.release, pytest.mark.parametrize("release", RELEASES)]

# griffe compares these as source text; `surface` compares their values.
BY_VALUE = {
    "PARAMETER_CHANGED_DEFAULT",
    "ATTRIBUTE_CHANGED_VALUE",
    "CLASS_REMOVED_BASE",
}
# Every class has these, whether or not its source spells them out.
INHERITED = {
    "__getstate__",
    "__init_subclass__",
    "__module__",
    "__reduce__",
    "__setstate__",
}
# Programs never construct these results, whose arguments are private objects.
CONSTRUCTED_INSIDE = {"AttributeAudits", "Audit", "EnvyAudit"}


def test_griffe_finds_no_break(released_trees, release):
    import griffe

    released_tree = released_trees[release]
    old, new = (
        griffe.load("sklearn_bop", search_paths=[folder], try_relative_path=False)
        for folder in (released_tree, Path(sklearn_bop.__file__).parents[1])
    )
    assert old.filepath.is_relative_to(released_tree)
    for name in CONSTRUCTED_INSIDE & old.members.keys():
        old[name].final_target.members.pop("__init__")
    breaks = [
        each.explain(griffe.ExplanationStyle.MARKDOWN)
        for each in griffe.find_breaking_changes(old, new)
        if each.kind.name not in BY_VALUE and each.obj.name not in INHERITED
    ]
    assert not breaks, "\n".join(breaks)


def test_names_load_and_defaults_keep_their_values(released, release):
    assert_kept(released[release]["surface"], surface.of_library())


def test_flags_keep_their_defaults_and_choices(released, release):
    assert released[release]["flags"]["audit"]["--alpha"]["default"] == 0.05
    assert_kept(released[release]["flags"], surface.of_command())
