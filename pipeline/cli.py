"""The `intentrec` command. It imports what a command needs only once that command runs."""

import argparse
import json
import logging
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from intentrec.schemas.errors import Busy, InputError

if TYPE_CHECKING:
    from intentrec.components.output.folder import OutputFolder
    from intentrec.schemas.comparison import Comparison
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

    def add(
        name: str, command: Callable[[argparse.Namespace], int], about: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=command)
        return subparser

    demo = add("demo", _demo, "simulate a log, run a round on it, and show recommendations")
    demo.add_argument("--out", metavar="DIR", default="intentrec-demo", help="default: %(default)s")
    init = add("init", _init, "look at a log, and write a config for it")
    init.add_argument("log", metavar="LOG", help="a file, a folder or a quoted glob")
    init.add_argument(
        "-o", dest="file", metavar="FILE", default="intentrec.yaml", help="default: %(default)s"
    )
    run = add("run", _run, "run one round, from logs to a published model")
    compare = add(
        "compare", _compare, "train variants over several seeds, and tabulate differences"
    )
    simulate = add("simulate", _simulate, "compare variants in a closed loop with simulated users")
    compiling = add("compile", _compile, "write a round as a Kubeflow pipeline")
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
    recommend = add("recommend", _recommend, "recommend to one user of a log, or to all of them")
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
    history = add("history", _history, "list each round, and the version that serves")
    rollback = add("rollback", _rollback, "serve an earlier version again, and hold publishing")
    resume = add("resume", _resume, "lift the hold that a rollback left")
    worker = add("worker", _worker, "take part in the training of a folder's rounds, until stopped")
    for command in (history, rollback, resume, worker):
        command.add_argument("out", metavar="DIR", help="the output folder")
    history.add_argument("--json", action="store_true", help="all the figures, as JSON")
    rollback.add_argument(
        "version", metavar="VERSION", type=int, nargs="?", help="default: the one before"
    )
    worker.add_argument("index", metavar="INDEX", type=int, help="in training.workers, from 0")
    step = add("step", _step, "run one step of a round, as a compiled pipeline does")
    step.add_argument("step", metavar="STEP")
    for flag in ("--out", "--run", "--logs", "--cold", "--settings"):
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


@contextmanager
def _progress(out: str) -> Iterator[Callable[[str], None]]:
    _hush_libraries()
    from intentrec.components import files
    from intentrec.components.output.locks import round_lock
    from intentrec.pipeline.progress import quiet_progress

    with ExitStack() as stack:
        try:
            stack.enter_context(round_lock(files.absolute(out)))  # Or we might empty a round's log.
            path = kept = files.join(out, LOG_FILE)
            if not files.is_local(out):
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), LOG_FILE)
                stack.callback(files.copy_file, path, kept)
            log = stack.enter_context(open(path, "w", encoding="utf-8", buffering=1))
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"--out {out} is not a folder that can be written: {error.strerror}"
            ) from None
        try:
            with quiet_progress(log) as on_step:
                yield on_step
        except InputError:
            raise
        except Exception:
            print(f"intentrec: the full log is in {kept}", file=sys.stderr)
            traceback.print_exc(file=log)
            raise


def _init(options: argparse.Namespace) -> int:
    _hush_libraries()
    from intentrec.pipeline.init import init

    print(init(options.log, options.file))
    return DONE


def _run(options: argparse.Namespace) -> int:
    from intentrec.schemas.config import load_config

    config = load_config(options.source, options.set)
    with _progress(options.out) as on_step:
        from intentrec.pipeline.rounds import run_round

        metrics = run_round(config, options.out, on_step, options.cold)
    return _conclude(metrics, options.out)


def _compile(options: argparse.Namespace) -> int:
    from intentrec.pipeline.progress import quiet_progress
    from intentrec.schemas.config import load_config

    config = load_config(options.source, options.set, is_here=False)
    with open(os.devnull, "w", encoding="utf-8") as log, quiet_progress(log):
        from intentrec.pipeline.kubeflow import compile_pipeline

        compile_pipeline(config, options.out, options.image, options.file, options.vertex)
    print(f"Wrote {options.file}. Its run parameters are logs, out and cold.")
    return DONE


def _step(options: argparse.Namespace) -> int:
    """Everything goes to the pod's log, a fault's traceback too."""
    warnings.simplefilter("ignore", FutureWarning)
    logging.basicConfig(level=logging.INFO)
    from intentrec.pipeline.pods import run_first_step, run_later_step
    from intentrec.schemas.config import Config

    place = options.step, options.out, options.run
    try:
        if options.settings is None:
            metrics = run_later_step(*place)
        else:
            config = Config.model_validate(json.loads(options.settings) | {"logs": options.logs})
            metrics = run_first_step(*place, config, str(options.cold).lower() == "true")
    except Exception as error:
        if not isinstance(error, InputError | Busy):
            traceback.print_exc()
        raise
    return _conclude(metrics, options.out) if metrics else DONE


def _worker(options: argparse.Namespace) -> int:
    folder = _folder(options)
    from intentrec.pipeline.worker import serve_orders

    print(f"Worker {options.index} is waiting for rounds on {options.out}.", file=sys.stderr)
    serve_orders(folder, options.index)


def _demo(options: argparse.Namespace) -> int:
    with _progress(options.out) as on_step:
        from intentrec.pipeline.demo import run_demo

        metrics, recommendations = run_demo(options.out, on_step)
    status = _conclude(metrics, options.out)
    print(f"\n{recommendations}")
    return status


def _compare(options: argparse.Namespace) -> int:
    from intentrec.schemas.comparison import load_variants

    variants = load_variants(options.source, options.set, options.vary)
    with _progress(options.out) as on_step:
        from intentrec.pipeline.compare import run_comparison

        comparison = run_comparison(variants, options.out, options.seeds, on_step)
    return _tabulate(comparison, options.out)


def _simulate(options: argparse.Namespace) -> int:
    from intentrec.schemas.comparison import load_variants

    variants = load_variants("simulated", options.set, options.vary)
    with _progress(options.out) as on_step:
        from intentrec.pipeline.closed_loop import run_simulation

        sizes = options.seeds, options.days, options.users
        comparison = run_simulation(variants, options.out, *sizes, on_step)
    return _tabulate(comparison, options.out)


def _tabulate(comparison: "Comparison", out: str) -> int:
    from intentrec.components.output.folder import OutputFolder
    from intentrec.pipeline.differences import comparison_as_text

    print(f"{comparison_as_text(comparison)}\nFigures: {OutputFolder(out).comparison}")
    return DONE


def _recommend(options: argparse.Namespace) -> int:
    folder = _folder(options)
    from intentrec.pipeline import recommend
    from intentrec.pipeline.progress import quiet_progress

    job = recommend.Recommending(folder.path, options.log, options.file)
    # Nothing is written to DIR, so a round may be running there.
    with tempfile.TemporaryDirectory() as work:
        with open(os.devnull, "w", encoding="utf-8") as log, quiet_progress(log) as on_step:
            tables = job.run(options.user, options.k, options.exclude_seen, work, on_step)
        if options.file:
            recommend.save(tables, options.file)
        elif options.user is None:
            recommend.write(tables, sys.stdout.buffer, as_csv=True)
        else:
            print(recommend.as_text(next(tables)))
    return DONE


def _conclude(metrics: "Metrics", out: str) -> int:
    from intentrec.pipeline.summary import round_as_text

    print(round_as_text(metrics, out))
    return REFUSED if metrics.verdict in ("refused", "held") else DONE


def _hush_libraries() -> None:
    """Beam and Google's client libraries warn at length, and some commands have no log file."""
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[logging.NullHandler()])


def _folder(options: argparse.Namespace) -> "OutputFolder":
    _hush_libraries()
    from intentrec.components import files
    from intentrec.components.output.folder import OutputFolder

    return OutputFolder(files.absolute(options.out))


def _history(options: argparse.Namespace) -> int:
    folder = _folder(options)
    from intentrec.pipeline.history import history_as_json, history_as_text

    print(history_as_json(folder) if options.json else history_as_text(folder))
    return DONE


def _rollback(options: argparse.Namespace) -> int:
    folder = _folder(options)
    from intentrec.components.output.versions import rollback

    restored, serving = rollback(folder, options.version)
    print(
        f"Version {restored} serves"
        + ("." if serving == restored else f" again, as version {serving}.")
    )
    print("Publishing is held until `intentrec resume`.")
    return DONE


def _resume(options: argparse.Namespace) -> int:
    folder = _folder(options)
    from intentrec.components.output.versions import resume

    print("The next round can publish again." if resume(folder) else "Publishing was not held.")
    return DONE
