"""No public name, argument, default or flag of the release is gone or changed."""

from pathlib import Path

import pytest

import sklearn_bop

from . import surface
from .observing import assert_kept

pytestmark = pytest.mark.release

# griffe compares these as source text; `surface` compares their values.
BY_VALUE = {
    "PARAMETER_CHANGED_DEFAULT",
    "ATTRIBUTE_CHANGED_VALUE",
    "CLASS_REMOVED_BASE",
}


def test_griffe_finds_no_break(released_tree):
    import griffe

    old, new = (
        griffe.load("sklearn_bop", search_paths=[folder], try_relative_path=False)
        for folder in (released_tree, Path(sklearn_bop.__file__).parents[1])
    )
    assert old.filepath.is_relative_to(released_tree)
    # Programs call neither: the constructor takes private objects.
    for plumbing in ("__init__", "__reduce__"):
        del old["Audit"].final_target.members[plumbing]
    breaks = [
        each.explain(griffe.ExplanationStyle.MARKDOWN)
        for each in griffe.find_breaking_changes(old, new)
        if each.kind.name not in BY_VALUE
    ]
    assert not breaks, "\n".join(breaks)


def test_names_load_and_defaults_keep_their_values(released):
    assert_kept(released["surface"], surface.of_library())


def test_flags_keep_their_defaults_and_choices(released):
    assert released["flags"]["audit"]["--alpha"]["default"] == 0.05
    assert_kept(released["flags"], surface.of_command())
