"""The `intentrec` command. It imports what a command needs only once that command runs."""

import argparse
import logging
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from intentrec.pipeline.cli.shared import BAD_INPUT, FAILED
from intentrec.schemas.errors import Busy, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command in `arguments`, or else in `sys.argv`, and returns its exit status."""
    options = _parser().parse_args(arguments)
    # Beam and Google's client libraries warn at length, and some commands have no log file.
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[logging.NullHandler()])
    try:
        return pkgutil.resolve_name(options.command)(options)
    except InputError as error:
        print(f"intentrec: {error}", file=sys.stderr)
        return BAD_INPUT
    except Busy as error:
        print(f"intentrec: {error}", file=sys.stderr)
        return FAILED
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
        epilog="Exit status: 0 done or nothing new, 1 failed, 2 bad usage, config or input, "
        "3 refused or held.",
    )
    parser.add_argument("--version", action="version", version=f"intentrec {version('intentrec')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, about: str, module: str = "") -> argparse.ArgumentParser:
        """The command is the function NAME_command, in the module NAME or else in `module`."""
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=f"{__package__}.{module or name}:{name}_command")
        return subparser

    demo = add("demo", "simulate a log, run a round on it, and show recommendations")
    demo.add_argument("--out", metavar="DIR", default="intentrec-demo", help="default: %(default)s")
    init = add("init", "look at a log, and write a config for it")
    init.add_argument("log", metavar="LOG", help="a file, a folder or a quoted glob")
    init.add_argument(
        "-o", dest="file", metavar="FILE", default="intentrec.yaml", help="default: %(default)s"
    )
    run = add("run", "run one round, from logs to a published model")
    compare = add("compare", "train variants over several seeds, and tabulate differences")
    simulate = add("simulate", "compare variants in a closed loop with simulated users", "compare")
    compiling = add("compile", "write a round as a Kubeflow pipeline")
    for command in (run, compare, compiling):
        command.add_argument(
            "source",
            metavar="SOURCE",
            help="a YAML config, or a log: a file, folder or quoted glob",
        )
    for command in (run, compare, simulate, compiling):
        is_served = command in (run, compiling)
        about = "DIR/serving is TF Serving's model base path" if is_served else "for the results"
        command.add_argument("--out", metavar="DIR", required=True, help=about)
        command.add_argument(
            "--set",
            metavar="KEY=VALUE",
            action="append",
            default=[],
            help="a setting, with a YAML value",
        )
    run.add_argument("--cold", action="store_true", help="train from scratch on the whole log")
    compiling.add_argument("--image", required=True, help="built from the Dockerfile")
    compiling.add_argument("-o", dest="file", metavar="FILE", required=True, help=".yaml or .json")
    compiling.add_argument("--vertex", action="store_true", help="as a job for Vertex AI")
    for command in (compare, simulate):
        command.add_argument(
            "--vary",
            metavar="KEY=A,B",
            action="append",
            required=True,
            help="the values to try; the first is the control",
        )
        _add_count(command, "--seeds", 3, range(2, 101), "for each variant")
    _add_count(simulate, "--days", 3, range(1, 366), "served by the models")
    _add_count(simulate, "--users", 1_200, range(50, 100_001), "in each world")
    recommend = add("recommend", "recommend to one user of a log, or to all of them")
    recommend.add_argument("out", metavar="DIR", help="the output folder")
    recommend.add_argument(
        "log", metavar="LOG", help="the users' histories: a log, or a YAML config"
    )
    recommend.add_argument("--user", metavar="ID", help="default: all users")
    _add_count(recommend, "-k", 10, range(1, 10_001), "items for each user")
    recommend.add_argument(
        "--exclude-seen", action="store_true", help="leave out each user's history"
    )
    recommend.add_argument(
        "-o", dest="file", metavar="FILE", help=".parquet or .csv; default: standard output"
    )
    history = add("history", "list each round, and the version that serves")
    rollback = add("rollback", "serve an earlier version again, and hold publishing")
    resume = add("resume", "lift the hold that a rollback left", "rollback")
    worker = add("worker", "take part in the training of a folder's rounds, until stopped")
    for command in (history, rollback, resume, worker):
        command.add_argument("out", metavar="DIR", help="the output folder")
    history.add_argument("--json", action="store_true", help="all the figures, as JSON")
    rollback.add_argument(
        "version", metavar="VERSION", type=int, nargs="?", help="default: the one before"
    )
    worker.add_argument("index", metavar="INDEX", type=int, help="in training.workers, from 0")
    mirror = add("mirror", "copy the versions to a local folder, for TF Serving to load")
    mirror.add_argument("out", metavar="DIR", help="the output folder, such as one in s3://")
    mirror.add_argument("target", metavar="FOLDER", help="the server's model base path")
    step = add("step", "run one step of a round, as a compiled pipeline does", "run")
    step.add_argument("step", metavar="STEP")
    for flag in ("--out", "--run", "--logs", "--cold", "--settings", "--executor-input"):
        step.add_argument(flag, required=flag in ("--out", "--run"))
    return parser


def _add_count(
    command: argparse.ArgumentParser, flag: str, default: int, allowed: range, about: str
) -> None:
    def count(text: str) -> int:
        if int(text) not in allowed:
            raise argparse.ArgumentTypeError(f"must be from {allowed[0]} to {allowed[-1]}")
        return int(text)

    command.add_argument(
        flag, metavar="N", type=count, default=default, help=f"{about}; default: %(default)s"
    )
