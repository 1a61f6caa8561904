"""What is known about how an audit was made, beyond its sums."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from sklearn_bop._arguments import argument
from sklearn_bop._caveats import SUSPICIONS, Caveat
from sklearn_bop._data.values import Key
from sklearn_bop._results.names import Names
from sklearn_bop._text import quote
from sklearn_bop._version import __version__

# In rising order of doubt: the sum of two audits takes the later one.
Source = Literal["held_out", "predictions", "out_of_fold", "training_rows"]
SOURCES: tuple[Source, ...] = get_args(Source)


@dataclass(frozen=True)
class Provenance:
    """Where an audit's rows and models came from.

    Attributes
    ----------
    source : str
        How the audited rows relate to the training rows.
    caveats : tuple of Caveat
        The caveats that do not follow from the sums, such as those about training.
    fallback : frozenset of tuple
        The groups that a selective model serves with the blind twin.
    version : str
        The release that read the rows.
    compared : tuple of str
        The attributes that only the personalized model reads. It is empty if those
        are the attributes that make the groups.
    predictability : dict
        How well the blind model's columns predict each attribute, as an AUC.
    models : tuple of str
        In a sequential audit, a fingerprint of each pair of fitted models.
    batches : dict
        A fingerprint of each batch that was added up, with the chance that other rows
        give the same one. It may be empty for a single batch.
    widening : float
        The factor by which standard errors are widened, because the rows are not as
        independent as the method assumes.
    selective : bool
        Whether the personalized model is one that chooses whom to personalize.
    margin_by_loss : bool
        Whether the audit was stored when the default margin ignored the model's skill.
        Its `Impact` keeps that margin.
    names : Names
        The user's words for the outcome, the decision and the levels.
    """

    source: Source = "predictions"
    caveats: tuple[Caveat, ...] = ()
    fallback: frozenset[Key] = frozenset()
    version: str = __version__
    compared: tuple[str, ...] = ()
    predictability: dict[str, float] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    batches: dict[str, float] = field(default_factory=dict)
    widening: float = 1.0
    selective: bool = False
    margin_by_loss: bool = False
    names: Names = field(default_factory=Names)

    @property
    def blockers(self) -> tuple[str, ...]:
        """The codes of the caveats that void the audit."""
        codes = ["training_rows"] if self.source == "training_rows" else []
        codes += [one.code for one in self.caveats if one.severity == "blocker"]
        return tuple(dict.fromkeys(codes))

    @property
    def averaged(self) -> bool:
        """Whether the blind twin is one trained model, averaged over the attributes."""
        return any(one.code == "averaged_twin" for one in self.caveats)

    def naming(self, names: Names) -> "Provenance":
        """Take over these names, and keep the others."""
        return replace(self, names=self.names.updated(names))

    def adding(self, *caveats: Caveat) -> "Provenance":
        """Add those of the caveats that are new."""
        return replace(self, caveats=tuple(dict.fromkeys([*self.caveats, *caveats])))

    def overruling(self, *codes: str) -> "Provenance":
        """Set aside the blockers with these codes, which must be suspicions."""
        for code in codes:
            if not isinstance(code, str) or code not in SUSPICIONS:
                raise ValueError(
                    f"{argument('overrule')} takes the code of a suspicion, one of "
                    f"{quote(SUSPICIONS)}, but got {code!r}. Any other blocker is a "
                    "known fault, which has to be put right."
                )
        caveats = (
            one.overruled() if one.code in codes and one.severity == "blocker" else one
            for one in self.caveats
        )
        return replace(self, caveats=()).adding(*caveats)
