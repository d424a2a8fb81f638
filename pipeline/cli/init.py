"""`intentrec init`: writes a short config for a log, and says what it guessed."""

import argparse
import json
import os
import re
from dataclasses import dataclass, field

import pandas as pd

from intentrec.components.logs.find import find_files, is_served
from intentrec.components.logs.guesses import NAMES
from intentrec.components.logs.survey import Survey, family, survey
from intentrec.components.runtime import files
from intentrec.pipeline.cli.shared import DONE
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import REQUIRED_COLUMNS, is_impression

_UNWELCOME = r"cancel|remove|delete|report|^un|^not"
_DISLIKED = r"refund|return|dislike|hate|skip|block|hide"


@dataclass
class Draft:
    """A config's `lines` so far, with the `guesses` and `questions` to print for the user.

    Text from the log is quoted and escaped, so that it cannot inject YAML or terminal codes.
    """

    lines: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)

    def add(self, line: str, comment: str = "") -> None:
        self.lines.append(f"{line}  # {comment}" if comment else line)


def init_command(options: argparse.Namespace) -> int:
    print(init(options.log, options.file))
    return DONE


def init(log: str, file: str) -> str:
    """Writes a config for `log` to the new YAML `file`. Returns what to tell the user."""
    if not file.lower().endswith((".yaml", ".yml")):
        raise InputError(f"-o {file}: its name must end in .yaml")
    if os.path.lexists(file):
        raise InputError(f"{file} exists. Remove it, or name another file with -o.")
    paths = find_files(log).paths
    found, draft = survey([path for path in paths if not is_served(path)] or paths), Draft()
    is_relative = files.is_local(log) and not os.path.isabs(log)

    def place(path: str) -> str:
        return _quoted(os.path.relpath(path, os.path.dirname(file) or ".") if is_relative else path)

    draft.add(f"# Guessed from {len(found.sample):,} rows. docs/settings.md lists every setting.")
    if set(found.others) - {found.items}:  # The log is only some of the tables there.
        log = files.join(os.path.dirname(found.log), family(found.log))
        draft.guesses.append(f"{place(log)} is the log")
    draft.add(f"logs: {place(log)}")
    about = "a table of item_id, with category, title, available or vector"
    draft.add(f"items: {place(found.items)}" if found.items else "# items: products.csv", about)
    draft.guesses += [f"{place(found.items)} is a table of items"] if found.items else []
    for section in (_columns, _data, _rewards):
        section(found, draft)
    try:
        with open(file, "x", encoding="utf-8") as config:
            config.write("\n".join(draft.lines) + "\n")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    told = [f"Wrote {file}. It guesses:", *(f"  {guess}" for guess in draft.guesses)]
    if draft.questions:
        told += ["Before you run it:", *(f"  {question}" for question in draft.questions)]
    return "\n".join([*told, f"Then: intentrec run {file} --out out"])


def _quoted(value: object) -> str:
    """Quotes a value as JSON, which is valid YAML if no character is split into two escapes."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _columns(found: Survey, draft: Draft) -> None:
    def example(column: str) -> str:
        return _quoted(next(filter(None, found.sample[column]), "")[:40])

    draft.add("\ncolumns:")
    for name in NAMES:
        candidates = found.candidates[name]
        if column := found.column(name):
            about = found.times.get(column, "") if name == "timestamp" else ""
            about = about if about and not about.endswith(".") else f"such as {example(column)}"
            draft.add(f"  {name}: {_quoted(column)}", about)
            draft.guesses.append(f"{name} is {_quoted(column)}: {about}")
        elif name in REQUIRED_COLUMNS:
            taken = set(map(found.column, found.candidates))
            choices = candidates or [column for column in found.sample if column not in taken]
            listed = ", ".join(f"{_quoted(c)} ({example(c)})" for c in choices[:20])
            draft.add(f"  {name}:", f"TO SET: one of {listed}")
            draft.questions.append(f"Set columns.{name} to one of {listed}.")
        elif candidates:
            draft.add(f"  # {name}:", f"one of {_quoted(candidates)}, if any")
    for column, name in found.item_columns.items():
        draft.add(f"  {name}: {_quoted(column)}", "in the items table")
    if found.header and found.column("user_id"):
        draft.questions.append("Check which columns are the user and the item.")


def _data(found: Survey, draft: Draft) -> None:
    settings = Draft()
    if found.header:
        settings.add(f"  header: {_quoted(found.header)}", "the files have none")
        draft.guesses.append("the files have no header")
    time = found.times.get(found.column("timestamp") or "", "")
    if time.endswith("."):
        settings.add("  # time_format:", f"TO SET: {time}")
        draft.questions.append(time[0].upper() + time[1:])
    if not time.partition(",")[0].endswith("1970"):
        settings.add("  time_zone: UTC", "of times that name none, such as Europe/Paris")
    if reward := _derived_reward(found):
        query, about = reward
        settings.add(f"  query: {_quoted(f'SELECT *, {query} AS reward FROM log')}")
        draft.guesses.append(about)
    if types := found.itemless_types():
        settings.add(f"  itemless: {_quoted(types)}", "their item column holds no item")
        draft.guesses.append(f"these events have no item: {_quoted(types)}")
    if found.column("category") and found.has_comma_lists():
        settings.add('  category_separator: ","')
        draft.guesses.append("commas part an item's categories")
    if found.renamed:
        settings.add(f"  rename_types: {_quoted(found.renamed)}")
        draft.guesses.append("each row is an item that was shown, and clicked or not")
    draft.lines += ["\ndata:", *settings.lines] if settings.lines else []


def _derived_reward(found: Survey) -> tuple[str, str] | None:
    """The SQL for a reward that the log's numbers imply, and that guess in words."""
    numbers, sql = {}, {}
    for name in ("rating", "quantity", "price"):
        if (column := found.column(name)) and "." not in column:
            numbers[name] = pd.to_numeric(found.sample[column], "coerce").dropna()
            sql[name] = 'TRY_CAST("{}" AS DOUBLE)'.format(column.replace('"', '""'))
    if found.column("reward") or len(found.type_counts()) > 1:
        return None
    if "rating" in numbers and numbers["rating"].nunique() > 1:
        middle = numbers["rating"].max() / 2
        return f"{sql['rating']} - {middle:g}", f"a rating under {middle:g} is a dislike"
    if "quantity" in numbers and (numbers["quantity"] < 0).any():
        if "price" not in numbers:
            return f"sign({sql['quantity']})", "a negative quantity is a return"
        about = "the reward is revenue, and a negative quantity is a return"
        return f"{sql['quantity']} * {sql['price']}", about
    return None


def _rewards(found: Survey, draft: Draft) -> None:
    counts, kind, item = found.type_counts(), found.column("event_type"), found.column("item_id")
    if found.column("reward") or _derived_reward(found):
        return
    if not counts:
        draft.guesses.append("every event with an item earns 1")
        return
    with_item = set(found.sample[kind][found.sample[item] != ""].str.strip() if item else counts)
    with_item -= set(found.itemless_types())
    draft.add("\nrewards:", "What each type is worth to you. One that is not listed earns 0.")
    for name, rows in counts.items():
        earns = name in with_item and not is_impression(name)
        sign = (
            -1
            if re.search(_DISLIKED, name.casefold())
            else not re.search(_UNWELCOME, name.casefold())
        )
        draft.add(f"  {_quoted(name)}: {earns * sign}", f"{rows:,} rows")
    draft.guesses.append(f"the sample has {len(counts)} event type{'s' * (len(counts) > 1)}")
    if len(counts) > 1:
        draft.questions.append("Check the rewards, which are guessed from the types' names alone.")
