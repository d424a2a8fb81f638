"""What `intentrec compare` and `intentrec simulate` report, and the variants that they run."""

import itertools
from collections.abc import Sequence
from typing import Literal, cast

import yaml
from pydantic import BaseModel

from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import InputError
from intentrec.schemas.metrics import AT, Interval
from intentrec.schemas.records import Record

NDCG, RETURN = f"NDCG@{AT}", "estimated return"
MAX_VARIANTS = 32


class PerUser(Record):
    """Each of the model's figures, with every held-out user's influence on it but no user ids."""

    FILE = "per_user.json"

    figures: dict[str, tuple[float, list[float]]]


class Figure(BaseModel):
    mean: float
    by_seed: list[float]
    difference: Interval | None = None  # The difference from the first variant.


class Variant(BaseModel):
    name: str
    figures: dict[str, Figure]


class Comparison(BaseModel):
    format: Literal[1] = 1
    seeds: list[int]
    is_relative: bool = False  # Whether differences are shares of the first variant's figure.
    variants: list[Variant]


def load_variants(source: str, overrides: Sequence[str], vary: Sequence[str]) -> dict[str, Config]:
    """Returns the settings for every combination of values, by name. The first is the control.

    Args:
      source: the path of a YAML file or of a log.
      overrides: KEY=VALUE settings that apply to every variant.
      vary: the settings to vary, each as KEY=A,B.
    """
    choices = []
    for text in vary:
        key, _, written = text.partition("=")
        try:
            nodes = cast(yaml.Node, yaml.compose(f"[{written}]")).value
        except yaml.YAMLError:
            nodes = []
        values = [written[node.start_mark.index - 1 : node.end_mark.index - 1] for node in nodes]
        if len(set(values)) < max(len(values), 2):
            raise InputError(
                f"--vary takes KEY=A,B with two or more different values, not {text!r}"
            )
        if key.strip() == "seed":
            raise InputError("seed cannot be varied: every variant runs with each of --seeds")
        choices.append([f"{key.strip()}={value}" for value in values])
    combinations = list(itertools.islice(itertools.product(*choices), MAX_VARIANTS + 1))
    if len(combinations) > MAX_VARIANTS:
        raise InputError(f"--vary gives more than {MAX_VARIANTS} variants")
    return {" ".join(chosen): load_config(source, [*overrides, *chosen]) for chosen in combinations}
