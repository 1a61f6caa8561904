"""Plans at a nonzero threshold, where a p-value is an integral, against one at 0."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions, plan_sample_size
from workloads.measuring import at_most, side_by_side
from workloads.predictions import outcomes


def at_a_threshold(settings):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(100), rng.integers(50, 2001, size=100))
    audit = audit_predictions(*outcomes(len(group), rng).values(), group_features=group)

    def plan(epsilon):
        return plan_sample_size(audit, gain=epsilon + 0.05, epsilon=epsilon).n_required

    for epsilon in -0.02, 0.02:
        # The same distance from the threshold takes about as many rows.
        check = partial(assert_allclose, rtol=0.1)
        yield at_most(
            f"A plan for 100 groups at `epsilon={epsilon}`",
            "at `epsilon=0`",
            side_by_side(
                partial(plan, epsilon), partial(plan, 0), check=check, repeats=5
            ),
            1.5,
        )
