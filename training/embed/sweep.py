"""Searches settings with Optuna. Only validation is looked at until the best are chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna

from kg.common.progress import note
from kg.embeddings.files import Embedding
from kg.errors import InputError, within
from kg.graph import Graph, connect
from training.embed.data import Triples
from training.embed.experiment import embed_settings, train_embedding
from training.embed.fit import Diverged, Fit

# A list is a choice. A dict is a range, on a log scale if it lies above zero, and whole if both its ends are.
Space = Mapping[str, Sequence[Any] | Mapping[str, float]]
DEFAULT_SPACE: Space = {
    "learning_rate": {"low": 0.01, "high": 0.5},
    "scale": {"low": 2.0, "high": 30.0},
    "frequent_negatives": {"low": 0.0, "high": 0.6},
    "reciprocal": [False, True],
}


def _distribution(name: str, values: Any) -> optuna.distributions.BaseDistribution:
    if isinstance(values, Mapping) and set(values) == {"low", "high"} and values["low"] < values["high"]:
        whole = all(isinstance(end, int) for end in values.values())
        kind = optuna.distributions.IntDistribution if whole else optuna.distributions.FloatDistribution
        return kind(values["low"], values["high"], log=values["low"] > 0)
    if isinstance(values, list | tuple) and values:
        return optuna.distributions.CategoricalDistribution(values)
    raise InputError(f"the space of {name} is a list of choices, or a range from low to high; not {values!r}")


def sweep_embedding(
    data: Triples,
    *,
    trials: int = 20,
    space: Space | None = None,
    preset: str = "default",
    name: str | None = None,
    graph: Graph | None = None,
    device: str | None = None,
    **fixed: Any,
) -> tuple[Embedding, list[dict[str, Any]]]:
    """The run of the best settings, scored on test once; and every trial, best first."""
    graph = graph or connect()
    graph.embeddings.check_free(name)
    within("trials", trials, 1, 100_000)
    if not len(data.splits["valid"]):
        raise InputError("a sweep needs validation triples, and there are none")
    space = space or {key: values for key, values in DEFAULT_SPACE.items() if key not in fixed}
    distributions = {key: _distribution(key, values) for key, values in space.items()}
    for key, values in space.items():  # Refuse a bad value now, rather than some trials in.
        for value in values.values() if isinstance(values, Mapping) else values:
            embed_settings(preset, fixed | {key: value})

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=embed_settings(preset, fixed).seed, n_startup_trials=5)
    study, rows = optuna.create_study(direction="maximize", sampler=sampler), []
    for number in range(1, trials + 1):
        trial = study.ask(distributions)
        try:
            score = max(
                record.get("valid_mrr", 0)
                for record in Fit(data, embed_settings(preset, fixed | trial.params), device=device)
            )
        except Diverged as error:
            note(f"trial {number}: {error}")
            score = 0.0
        study.tell(trial, score)
        rows.append({"trial": number, "valid_mrr": score, **trial.params})
        note(f"trial {number} of {trials}: validation MRR {score:.4f} with {trial.params}")
    best = train_embedding(data, graph=graph, preset=preset, name=name, device=device, **fixed | study.best_params)
    return best, sorted(rows, key=lambda row: -row["valid_mrr"])
