"""`intentrec run`, and `intentrec step`, which is one step of it in a pod."""

import argparse
import json
import logging
import traceback
import warnings

from intentrec.pipeline.cli.shared import DONE, REFUSED, progress_in
from intentrec.schemas.config import Config, load_config
from intentrec.schemas.errors import Busy, InputError
from intentrec.schemas.metrics import Metrics


def run_command(options: argparse.Namespace) -> int:
    if options.every is None:
        return run_once(options)
    load_config(options.source, options.set)
    if options.cold:
        raise InputError("--cold is for one round. Run it first, and then use --every.")
    from intentrec.pipeline.cli.every import run_every

    return run_every(options)


def run_once(options: argparse.Namespace) -> int:
    config = load_config(options.source, options.set)
    with progress_in(options.out) as on_step:
        from intentrec.pipeline.rounds import run_round

        metrics = run_round(config, options.out, on_step, options.cold)
    return print_round(metrics, options.out)


def step_command(options: argparse.Namespace) -> int:
    """Runs one step in a pod. All output, including any traceback, goes to the pod's log."""
    warnings.simplefilter("ignore", FutureWarning)
    logging.basicConfig(level=logging.INFO, force=True)
    from intentrec.pipeline.runners.pods import run_first_step, run_later_step

    place = options.step, options.out, options.run
    try:
        if options.settings is None:
            metrics = run_later_step(*place)
        else:
            config = Config.model_validate(json.loads(options.settings) | {"logs": options.logs})
            metrics = run_first_step(*place, config, str(options.cold).lower() == "true")
        if options.executor_input and not (metrics and metrics.verdict in ("refused", "held")):
            from intentrec.pipeline.runners.outputs import write_outputs

            write_outputs(options.executor_input, *place)
    except Exception as error:
        if not isinstance(error, InputError | Busy):
            traceback.print_exc()
        raise
    return print_round(metrics, options.out) if metrics else DONE


def print_round(metrics: Metrics, out: str) -> int:
    """Prints the `metrics` of a round in the folder `out`, and returns the exit status."""

    # This is imported late, so that a config error is reported without loading Beam.
    from intentrec.pipeline.cli.summary import round_as_text

    print(round_as_text(metrics, out))
    return REFUSED if metrics.verdict in ("refused", "held") else DONE
