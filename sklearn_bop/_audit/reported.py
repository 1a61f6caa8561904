"""The formats in which every kind of audit reports itself."""

from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.markdown import render_markdown
from sklearn_bop._report.page import render_html
from sklearn_bop._report.terminal import render_text


class Reported:
    """A result that prints as a report, in a terminal and in a notebook."""

    __slots__ = ()

    def _document(self, form: Form) -> Document:
        raise NotImplementedError

    def to_markdown(self, title: str | None = None) -> str:
        """Return the report as a section that is ready to paste into a model card.

        Parameters
        ----------
        title : str, optional
            The heading; by default the kind of audit, as in "Personalization audit".

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> audit = audit_predictions([1] * 8, [0] * 8, [1] * 8, group_features=[0] * 8)
        >>> print(audit.to_markdown())
        ## Personalization audit
        <BLANKLINE>
        **CERTIFIED:** the only group gains from personalization, judged by accuracy.
        ...
        """
        return render_markdown(self._document("markdown"), title)

    def to_html(self, title: str | None = None) -> str:
        """Return the report, with any plot, as one page that loads and runs nothing.

        Parameters
        ----------
        title : str, optional
            The heading; by default the kind of audit, as in "Personalization audit".

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> audit = audit_predictions([1] * 8, [0] * 8, [1] * 8, group_features=[0] * 8)
        >>> "<title>Personalization audit: CERTIFIED</title>" in audit.to_html()
        True
        """
        return render_html(self._document("page"), "page.html", title)

    def _repr_html_(self) -> str:
        return render_html(self._document("notebook"), "notebook.html")

    def __str__(self) -> str:
        return render_text(self._document("text"))
