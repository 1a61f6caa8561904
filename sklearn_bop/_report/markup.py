"""Build HTML in which text is escaped unless it is known to be markup."""

from html import escape

from sklearn_bop._text import printable


class Markup(str):
    """HTML that `tag` has built."""


def _text(text: str) -> str:
    if isinstance(text, Markup):
        return text
    # A notebook typesets what lies between two dollar signs in one run of text.
    return escape(printable(text), quote=False).replace("$", "<span>$</span>")


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """Return an element. `class_` is written `class`, and `aria_label` `aria-label`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{''.join(map(_text, children))}</{name}>")
