"""Sphinx settings. Build the site with `make docs`."""

from sklearn_bop import __version__

project = "sklearn-bop"
author = "The sklearn-bop developers"
copyright = "2026, the sklearn-bop developers"
release = __version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
html_theme = "furo"
html_title = project

default_role = "literal"
myst_heading_anchors = 3
# scikit-learn generates the excluded methods, with links into its own manual.
autodoc_default_options = {
    "members": True,
    "exclude-members": "set_fit_request, set_score_request",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False


def link_to_the_benchmarks(app, page, source):
    """Point links that work in a clone at the page that includes the same text."""
    source[0] = source[0].replace("](../benchmarks/README.md", "](benchmarks.md")


def setup(app):
    """Register the hook above."""
    app.connect("source-read", link_to_the_benchmarks)
