"""A model that goes part of the way from the blind twin to the personalized one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._twins.responses import probabilities


def mix(blind: Any, personalized: Any, share: float) -> NDArray[np.float64]:
    """Move the blind twin's probabilities or numbers a `share` of the way."""
    blind, personalized = (np.asarray(a, np.float64) for a in (blind, personalized))
    return np.asarray(blind + share * (personalized - blind))


@dataclass(frozen=True)
class Blend:
    """Two fitted twins, mixed in a fixed share. `classes_` is None in regression."""

    blind: Any
    personalized: Any
    share: float
    classes_: Any

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Mix the twins' probabilities."""
        blind = probabilities(self.blind, X, self.classes_)
        personalized = probabilities(self.personalized, X, self.classes_)
        return mix(blind, personalized, self.share)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class under the mix, or the mixed number."""
        if self.classes_ is not None:
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        blind, personalized = self.blind.predict(X), self.personalized.predict(X)
        return mix(blind, np.reshape(personalized, np.shape(blind)), self.share)
