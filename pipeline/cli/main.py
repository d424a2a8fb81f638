"""The `intentrec` command. It imports what a command needs only once that command runs."""

import argparse
import pkgutil
from collections.abc import Callable, Sequence
from importlib.metadata import version

from intentrec.pipeline.cli.shared import exit_status


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command in `arguments`, or else in `sys.argv`, and returns its exit status."""
    options = _parser().parse_args(arguments)
    return exit_status(lambda options: pkgutil.resolve_name(options.command)(options), options)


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
    compiling = add("compile", "write a round as a Kubeflow pipeline", "cluster")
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
    run.add_argument(
        "--every",
        metavar="SECONDS",
        type=_seconds,
        help="stay up, and start a round at most that often, whenever the log has changed",
    )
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
    _add_serving(add)

    history = add("history", "list each round, and the version that serves")
    rollback = add("rollback", "serve an earlier version again, and hold publishing")
    resume = add("resume", "lift the hold that a rollback left", "rollback")
    worker = add(
        "worker", "take part in the training of a folder's rounds, until stopped", "cluster"
    )
    for command in (history, rollback, resume, worker):
        command.add_argument("out", metavar="DIR", help="the output folder")
    history.add_argument("--json", action="store_true", help="all the figures, as JSON")
    rollback.add_argument(
        "version", metavar="VERSION", type=int, nargs="?", help="default: the one before"
    )
    worker.add_argument("index", metavar="INDEX", type=int, help="in training.workers, from 0")
    mirror = add("mirror", "copy the versions to a local folder, for TF Serving to load", "cluster")
    mirror.add_argument("out", metavar="DIR", help="the output folder, such as one in s3://")
    mirror.add_argument("target", metavar="FOLDER", help="the server's model base path")
    step = add("step", "run one step of a round, as a compiled pipeline does", "run")
    step.add_argument("step", metavar="STEP")
    for flag in ("--out", "--run", "--logs", "--cold", "--settings", "--executor-input"):
        step.add_argument(flag, required=flag in ("--out", "--run"))
    return parser


def _add_serving(add: Callable[..., argparse.ArgumentParser]) -> None:
    recommend = add("recommend", "recommend to the users of a log, or list similar items")
    embeddings = add("embeddings", "write each item's vector, for a vector store", "recommend")
    serve = add("serve", "answer over HTTP, and log the events taken and the items shown")
    for command in (recommend, embeddings, serve):
        command.add_argument("out", metavar="DIR", help="the output folder")
    embeddings.add_argument("-o", dest="file", metavar="FILE", required=True, help=".parquet")

    about = "the users' histories: a log, or a YAML config"
    recommend.add_argument("log", metavar="LOG", nargs="?", help=about)
    kinds = recommend.add_mutually_exclusive_group()
    kinds.add_argument("--user", metavar="ID", help="default: all users")
    kinds.add_argument("--item", metavar="ID", help="list the k likeliest users for this item")
    kinds.add_argument("--similar", action="store_true", help="for every item; it needs no LOG")
    _add_count(recommend, "-k", 10, range(1, 10_001), "how many for each")
    recommend.add_argument(
        "--exclude-seen", action="store_true", help="leave out each user's history"
    )
    for flag, value, about in (
        ("--exclude", "ID", "leave out this item"),
        ("--category", "NAME", "only items in this category"),
        ("--boost", "ID=FACTOR", "multiply this item's probability"),
    ):
        recommend.add_argument(
            flag, metavar=value, action="append", default=[], help=f"{about}; may be repeated"
        )
    recommend.add_argument("--diversity", metavar="D", type=float, default=0, help="from 0 to 1")
    _add_count(recommend, "--explore", 0, range(10_001), "how many of the last places to sample")
    _add_count(recommend, "--seed", 0, range(2**63), "for that sampling")
    recommend.add_argument("--reasons", action="store_true", help="say why each item is there")
    recommend.add_argument(
        "-o", dest="file", metavar="FILE", help=".parquet or .csv; default: standard output"
    )

    serve.add_argument("--log", metavar="FOLDER", required=True, help="the folder that rounds read")
    serve.add_argument(
        "--host", metavar="H", default="127.0.0.1", help="any other needs INTENTREC_TOKEN"
    )
    _add_count(serve, "--port", 8080, range(65_536), "0 takes a free one")
    serve.add_argument("--page", action="store_true", help="also a page that shows real users")
    about = "ask TF Serving, as at http://localhost:8501/v1/models/intentrec"
    serve.add_argument("--forward", metavar="URL", help=about)


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 10**7:
        raise argparse.ArgumentTypeError("must be above 0, and 10,000,000 at most")
    return float(text)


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
