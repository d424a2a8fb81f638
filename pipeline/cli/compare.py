"""`intentrec compare` and `intentrec simulate`, which print the same table."""

import argparse

from intentrec.components.output.folder import OutputFolder
from intentrec.pipeline.cli.shared import DONE, progress_in
from intentrec.schemas.comparison import Comparison, load_variants


def compare_command(options: argparse.Namespace) -> int:

    variants = load_variants(options.source, options.set, options.vary)
    with progress_in(options.out) as on_step:
        from intentrec.pipeline.experiments.compare import run_comparison

        comparison = run_comparison(variants, options.out, options.seeds, on_step)
    return _tabulate(comparison, options.out)


def simulate_command(options: argparse.Namespace) -> int:

    variants = load_variants("simulated", options.set, options.vary)
    with progress_in(options.out) as on_step:
        from intentrec.pipeline.experiments.closed_loop import run_simulation

        sizes = options.seeds, options.days, options.users
        comparison = run_simulation(variants, options.out, *sizes, on_step)
    return _tabulate(comparison, options.out)


def _tabulate(comparison: Comparison, out: str) -> int:
    from intentrec.pipeline.experiments.differences import comparison_as_text

    print(f"{comparison_as_text(comparison)}\nFigures: {OutputFolder(out).comparison}")
    return DONE
