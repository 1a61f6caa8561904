"""Where an audit's predictions came from."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from sklearn_bop._audit.methods import Method
from sklearn_bop._data.values import Key
from sklearn_bop._version import __version__

# In rising order of doubt: the sum of two audits takes the later one.
Source = Literal["held_out", "predictions", "out_of_fold", "training_rows"]
SOURCES: tuple[Source, ...] = get_args(Source)
# The one warning under which a negligible finding stands.
IGNORING = "the personalized model ignores the attributes"


@dataclass(frozen=True)
class Provenance:
    """What the tally cannot show about how an audit was made.

    Attributes
    ----------
    notes : tuple of str
        Caveats about the models, such as weights in training.
    fallback : frozenset of tuple
        Groups that a selective model serves with the blind twin.
    version : str
        The release that read the rows.
    compared : tuple of str
        The attributes that only the personalized model reads, unless they are the
        audit's own.
    predictability : dict
        How well the blind model's columns predict each attribute, as an AUC.
    models, batches : tuple of str, dict
        In a sequential audit, the fingerprints of its fitted models and its batches.
    warnings : dict
        Those `notes` that undo the verdict's meaning, each with a few words for it.
    """

    source: Source = "predictions"
    notes: tuple[str, ...] = ()
    fallback: frozenset[Key] = frozenset()
    version: str = __version__
    compared: tuple[str, ...] = ()
    predictability: dict[str, float] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    batches: dict[str, float] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    def warning(self, briefs: dict[str, str]) -> "Provenance":
        """Add notes that must stand beside the verdict."""
        return replace(self, warnings=self.warnings | briefs).noting(*briefs)

    def noting(self, *notes: str) -> "Provenance":
        """Add those notes that are new."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def approximate(self, method: Method) -> bool:
        """Tell whether the rows' source, or `method`, can take an error past alpha."""
        doubted = self.source in ("out_of_fold", "training_rows")
        return doubted or method.caveat is not None
