"""A short report with one table, in every format."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn_bop._report import facts, markdown, page, terminal
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.summary import Fact
from sklearn_bop._text import align, bullets, fill


@dataclass(frozen=True)
class Brief:
    """What to say. `tone` is the verdict whose colour the headline takes."""

    title: str
    stamp: str
    headline: str
    tone: str
    warnings: Sequence[str]
    table: Table
    facts: Sequence[Fact]
    caveats: Sequence[str]
    settings: Fact
    signature: str

    def _title(self, title: str | None) -> str:
        return self.title if title is None else facts.check_title(title)

    def text(self) -> str:
        """Write it for a terminal."""
        table = self.table
        blocks = [
            fill(f"{self.stamp}: {self.headline}"),
            *(fill(f"WARNING: {warning}") for warning in self.warnings),
            align([table.header, *table.rows], table.sides),
            fill(" ".join(table.notes)),
            terminal.write_facts(self.facts),
            f"{facts.CAVEATS}\n{bullets(self.caveats)}",
        ]
        return "\n\n".join(blocks)

    def body(self) -> str:
        """Write all but the heading in Markdown."""
        escape = markdown.escape
        blocks = [
            f"**{self.stamp}:** {escape(self.headline)}",
            *(f"**Warning:** {escape(warning)}" for warning in self.warnings),
            markdown.write_table(self.table),
            escape(" ".join(self.table.notes)),
            markdown.write_facts([*self.facts, self.settings]),
            f"**{facts.CAVEATS}**",
            "\n".join(f"- {escape(caveat)}" for caveat in self.caveats),
            escape(self.signature),
        ]
        return "\n\n".join(blocks)

    def markdown(self, title: str | None) -> str:
        """Write a section that is ready to paste into a model card."""
        return f"## {markdown.escape(self._title(title))}\n\n{self.body()}\n"

    def html(self, frame: str, title: str | None = None) -> str:
        """Write it within "page.html" or "notebook.html"."""
        return page.render(
            frame, "brief.html", title=self._title(title), stamp=self.stamp, brief=self
        )
