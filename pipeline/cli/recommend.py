"""`intentrec recommend`: recommendations for the users of a log, as a file or as text."""

import argparse
import itertools
import os
import sys
import tempfile
from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from intentrec.pipeline.cli.progress import quiet_progress, redirected
from intentrec.pipeline.cli.shared import DONE
from intentrec.pipeline.recommend import Recommending
from intentrec.schemas.errors import InputError


def recommend_command(options: argparse.Namespace) -> int:
    if options.log is None and not options.similar:
        raise InputError("LOG is needed, for the users' histories")
    if not all("=" in boost for boost in options.boost):
        raise InputError("--boost takes ID=FACTOR")
    job = Recommending(options.out, None if options.similar else options.log)
    if options.file:
        _check_target(options.file, job.paths)
    names = ("k", "exclude_seen", "explore", "seed", "diversity", "reasons")
    controls = {name: getattr(options, name) for name in names} | {
        "exclude_ids": options.exclude,
        "categories": options.category,
        "boosts": dict(boost.rpartition("=")[::2] for boost in options.boost),
    }
    # Nothing is written to DIR, so a round may be running there.
    with tempfile.TemporaryDirectory() as work:
        with open(os.devnull, "w", encoding="utf-8") as log, quiet_progress(log) as on_step:
            if options.similar:
                tables = job.similar(controls)
            else:
                tables = job.run(controls, work, options.user, options.item, on_step)
        if options.file:
            save(tables, options.file)
        elif options.user is None:
            write(tables, sys.stdout.buffer, as_csv=True)
        else:
            print(as_text(next(tables)))
    return DONE


def embeddings_command(options: argparse.Namespace) -> int:
    if not options.file.lower().endswith(".parquet"):
        raise InputError(f"-o {options.file}: its name must end in .parquet")
    job = Recommending(options.out, None)
    _check_target(options.file, [])
    with open(os.devnull, "w", encoding="utf-8") as log, redirected(log):
        table = job.embeddings()
    save([table], options.file)
    print(f"Wrote the vectors of {len(table):,} items to {options.file}.")
    return DONE


def _check_target(file: str, logs: list[str]) -> None:
    if not file.lower().endswith((".parquet", ".csv")):
        raise InputError(f"-o {file}: its name must end in .parquet or .csv")
    if not os.path.isdir(os.path.dirname(os.path.abspath(file))):
        raise InputError(f"-o {file}: there is no such folder")
    if os.path.realpath(file) in map(os.path.realpath, logs):
        raise InputError(f"-o {file} is part of the log, which it would overwrite")


def save(tables: Iterable[pa.Table], file: str) -> None:
    """Writes `tables` to `file`, as CSV or Parquet by its name. It appears whole or not at all."""
    folder, name = os.path.split(os.path.abspath(file))
    staged = os.path.join(folder, f".{name}.staged")
    with open(staged, "wb") as sink:
        write(tables, sink, as_csv=file.lower().endswith(".csv"))
    os.replace(staged, file)


def write(tables: Iterable[pa.Table], sink: IO[bytes], as_csv: bool) -> None:
    first = next(tables := iter(tables))
    kind = pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter
    with kind(sink, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(_without_formulas(table) if as_csv else table)


def _without_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before any text that a spreadsheet would run as a formula."""
    for name in {"user_id", "similar_to", "item_id", "title"} & set(table.column_names):
        ids = table[name]
        is_formula = pc.and_not(
            pc.match_substring_regex(ids, r"^([\t\r]|\s*[=+\-@])"),
            pc.match_substring_regex(ids, r"^[+-]\d+$"),
        )
        safe = pc.if_else(is_formula, pc.binary_join_element_wise("'", ids, ""), ids)
        table = table.set_column(table.schema.get_field_index(name), name, safe)
    return table


def as_text(table: pa.Table) -> str:
    """Formats one user's `table`, escaping any characters that would control a terminal."""
    lines = [f"{'rank':>4}  {'score':>8}  item"]
    for row in table.to_pylist():
        texts = filter(None, [row["item_id"], row.get("title"), row.get("reason")])
        item = "  ".join(text if text.isprintable() else repr(text) for text in texts)
        lines.append(f"{row['rank']:>4}  {row['score']:>8.3f}  {item}")
    return "\n".join(lines)
