"""Bayesian search, by Optuna's tree-structured Parzen estimator (Bergstra et al., 2011).

A range is searched by quantile, so its own distribution is the prior. Nothing is kept between proposals but
the trials and their scores, which is all that a resumed sweep has.
"""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from jvo.sweeps.space import Range, Search, Space, Trial, random_trials

RANDOM_TRIALS = 5  # The first, which are those of a random search.
_ASKS = 10  # Then the estimator is taken to have only old trials to offer.

History = Sequence[tuple[Trial, float | None]]  # With the score to minimise, where a trial has one.


def propose(search: Search, space: Space, history: History) -> Trial | None:
    """A trial that is not in `history`, or None if the space is used up."""
    tried = [trial for trial, _ in history]
    estimated = itertools.islice(_estimates(search.seed, space, history), _ASKS)
    candidates = itertools.chain(estimated, random_trials(search.seed, space, len(tried) + 1))
    return next((trial for trial in candidates if trial not in tried), None)


def _estimates(seed: int, space: Space, history: History) -> Iterator[Trial]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    laws: dict[str, Any] = {
        key: optuna.distributions.FloatDistribution(0, 1)
        if isinstance(values, Range)
        else optuna.distributions.CategoricalDistribution(range(len(values)))
        for key, values in space.items()
    }
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        # The constant liar counts a trial with no score as a bad one, so that devices do not try the same
        # place, and a place that failed is left.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, multivariate=True, constant_liar=True, seed=seed + len(history)
        )
    study, states = optuna.create_study(sampler=sampler), optuna.trial.TrialState
    for trial, score in history:
        places = {
            key: values.share_below(trial[key]) if isinstance(values, Range) else values.index(trial[key])
            for key, values in space.items()
        }
        state = states.RUNNING if score is None else states.COMPLETE
        study.add_trial(optuna.create_trial(state=state, value=score, params=places, distributions=laws))
    while True:
        places = study.ask(laws).params
        yield {
            key: values.at(places[key], drawn=True) if isinstance(values, Range) else values[int(places[key])]
            for key, values in space.items()
        }
