"""The `intentrec` command. It imports what a command needs only once that command runs."""

import argparse
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from intentrec.schemas.errors import InputError

if TYPE_CHECKING:
    from intentrec.schemas.metrics import Metrics

DONE, FAILED, BAD_INPUT, REFUSED = 0, 1, 2, 3
LOG_FILE = "intentrec.log"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.command(options)
    except InputError as error:
        print(f"intentrec: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("intentrec: interrupted", file=sys.stderr)
        return FAILED
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()[-1000:]
        print(f"intentrec: failed: {cause}", file=sys.stderr)
        return FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="intentrec",
        description="Turns interaction logs into a recommender for TF Serving.",
        epilog="Exit status: 0 done, 1 failed, 2 bad usage, config or input, 3 refused.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, command: Callable[[argparse.Namespace], int], about: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=command)
        return subparser

    demo = add("demo", _demo, "simulate a log, run a round on it, and show recommendations")
    demo.add_argument("--out", metavar="DIR", default="intentrec-demo", help="default: %(default)s")
    run = add("run", _run, "run one round, from logs to a published model")
    run.add_argument(
        "source", metavar="SOURCE", help="a YAML config, or a log: a file, folder or quoted glob"
    )
    run.add_argument(
        "--out", metavar="DIR", required=True, help="DIR/serving is TF Serving's model base path"
    )
    run.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a setting, with a YAML value",
    )
    return parser


@contextmanager
def _progress(out: str) -> Iterator[Callable[[str], None]]:
    from intentrec.pipeline.progress import quiet_progress

    try:
        os.makedirs(out, exist_ok=True)
        log = open(os.path.join(out, LOG_FILE), "w", encoding="utf-8", buffering=1)  # noqa: SIM115
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"--out {out} is not a folder that can be written: {error.strerror}"
        ) from None
    with log:
        try:
            with quiet_progress(log) as on_step:
                yield on_step
        except InputError:
            raise
        except Exception:
            print(f"intentrec: the full log is in {log.name}", file=sys.stderr)
            traceback.print_exc(file=log)
            raise


def _run(options: argparse.Namespace) -> int:
    from intentrec.schemas.config import load_config

    config = load_config(options.source, options.set)
    with _progress(options.out) as on_step:
        from intentrec.pipeline.rounds import run_round

        metrics = run_round(config, options.out, on_step)
    return _conclude(metrics, options.out)


def _demo(options: argparse.Namespace) -> int:
    with _progress(options.out) as on_step:
        from intentrec.pipeline.demo import run_demo

        metrics, recommendations = run_demo(options.out, on_step)
    status = _conclude(metrics, options.out)
    print(f"\n{recommendations}")
    return status


def _conclude(metrics: "Metrics", out: str) -> int:
    from intentrec.pipeline.summary import describe_round

    print(describe_round(metrics, out))
    return DONE if metrics.verdict == "published" else REFUSED
