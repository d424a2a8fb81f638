"""Settles what each type of event earns."""

import json
from collections import Counter
from collections.abc import Collection

from intentrec.components.logs.limits import check_type_count
from intentrec.components.logs.parse import ParsedFile
from intentrec.schemas.config import DataConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import is_impression


def check_types_exist(setting: str, names: Collection[str], types: Collection[str]) -> None:
    """Raises InputError if the `names` in `setting` are not all among the log's event `types`."""
    present = {name.casefold() for name in types}
    if unknown := sorted(name for name in names if name.casefold() not in present):
        raise InputError(
            f"{setting} names {unknown}, but the log's event types are {sorted(types)}"
        )


def check_named_types(settings: DataConfig, types: Collection[str]) -> None:
    check_types_exist("data.searches", settings.searches or [], types)
    check_types_exist("data.itemless", settings.itemless, types)
    check_types_exist("data.rename_types", settings.rename_types.values(), types)


def reward_of(event_type: str, rewards: dict[str, float]) -> float:
    """Looks `event_type` up in `rewards`, exactly or else ignoring case. The default is 0."""
    folded = {name.casefold(): reward for name, reward in rewards.items()}
    return rewards.get(event_type, folded.get(event_type.casefold(), 0))


def settle_rewards(
    rewards: dict[str, float] | None, parsed: list[ParsedFile], implied: dict[str, float]
) -> dict[str, float]:
    """Returns each event type's reward, which applies to rows with no reward of their own.

    Args:
      rewards: the `rewards` setting, or None if it was not given.
      parsed: the log's files.
      implied: what this function gave the serving model, if that had no `rewards` either. A
        `reward` column that appears later takes nothing from the rows before it.
    """
    everything, rows_with_item = Counter[str](), Counter[str]()
    for file in parsed:
        everything.update(file.rows_with_item)
        rows_with_item.update({} if "reward" in file.columns else file.rows_with_item)
    check_type_count(len(everything))
    if not any(everything.values()):
        raise InputError("no row of the log has an item_id")
    if rewards is not None:
        check_types_exist("rewards", rewards, everything)
        return {name: reward_of(name, rewards) for name in everything}
    choices = sorted(
        name for name, rows in rows_with_item.items() if rows and not is_impression(name)
    )
    if not choices and any("reward" in file.columns for file in parsed):
        return {name: implied.get(name, 0.0) for name in everything}
    if not choices:
        raise InputError("every row with an item is an impression, so nothing earns a reward")
    if len({name.casefold() for name in choices}) > 1:
        lines = [f"  {json.dumps(name)}: 1  # {rows_with_item[name]:,} rows" for name in choices]
        raise InputError(
            "the log has several event types, and one may be a refund or a dislike. "
            "Edit this map, then put it in your config or give it as --set rewards.TYPE=N:\n\n"
            + "\n".join(["rewards:", *lines])
        )
    return {name: reward_of(name, {choices[0]: 1.0}) for name in everything}
