"""Trains variants over several seeds on one preparation of the log, and publishes nothing."""

import os
from collections.abc import Callable

from intentrec.components.logs.find import find_log_files
from intentrec.components.logs.formats.read import check_header
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.locks import round_lock
from intentrec.components.runtime import files
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.pipeline.rounds import work_folder
from intentrec.pipeline.runners.beam import beam_args
from intentrec.schemas.comparison import Comparison, PerUser
from intentrec.schemas.config import Config, ModelConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.metrics import TrainingSummary

# These settings cannot vary, since all variants are scored on the same held-out actions.
_SHARED = set(Config.model_fields) - {"model", "training", "serving", "behaviour", "seed"}


def run_comparison(
    variants: dict[str, Config],
    out: str | os.PathLike[str],
    seeds: int = 3,
    on_step: Callable[[str], None] = lambda step: None,
) -> Comparison:
    """Trains and scores each variant, and returns its difference from the first.

    Args:
      variants: each variant's settings, by name. The first is the control.
      out: the folder to write comparison.json to.
      seeds: how many seeds to train each variant with.
      on_step: called with each step's name as it starts.
    """
    folder, control = OutputFolder(files.absolute(out)), next(iter(variants.values()))
    for config in variants.values():
        _check_comparable(config, control)
    numbers = [control.seed + n for n in range(seeds)]
    with round_lock(folder.path):
        folder.read_record()  # This raises if a later release wrote the folder.
        check_header(find_log_files(control, folder.own_paths).paths[0], control)
        with work_folder(folder, control, 0) as root:  # The next round clears it, if we are killed.
            try:
                results = _train(variants, numbers, folder, root, on_step)
            finally:
                files.remove_tree(root)
        comparison = Comparison(seeds=numbers, variants=paired_variants(results))
        files.replace_text(folder.comparison, comparison.model_dump_json(indent=2) + "\n")
    return comparison


def _check_comparable(config: Config, control: Config) -> None:
    changed = [name for name in sorted(_SHARED) if getattr(config, name) != getattr(control, name)]
    if config.behaviour.outcome_minutes != control.behaviour.outcome_minutes:
        changed.append("behaviour.outcome_minutes")
    if changed:
        raise InputError(
            f"compare cannot vary {changed[0]}, since all variants share one preparation of the "
            "log. It can vary settings under model, training, serving and behaviour."
        )


def _train(
    variants: dict[str, Config],
    seeds: list[int],
    folder: OutputFolder,
    root: str,
    on_step: Callable[[str], None],
) -> dict[str, list[PerUser]]:
    from tfx.orchestration.pipeline import Pipeline

    from intentrec.pipeline.graph import DataSteps
    from intentrec.pipeline.runners.local import run_steps

    def examples_key(config: Config) -> tuple[object, ...]:
        return config.behaviour, config.model.kind, config.model.correction

    # All variants are scored on one set of cases. They are the control's, but with the longest
    # history and the fullest correction that any variant needs.
    configs = list(variants.values())
    history = max(config.behaviour.history for config in configs)
    correction = min(
        (c.model.correction for c in configs), key=["top_k", "standard", "auto", "none"].index
    )
    judge = configs[0].model_copy(
        update={
            "behaviour": configs[0].behaviour.model_copy(update={"history": history}),
            "model": ModelConfig(correction=correction),
        }
    )
    data = DataSteps(judge, folder.path, cold=True)
    steps, examples = list(data.steps), {examples_key(judge): data.behaviour}
    for number, config in enumerate(configs, 1):
        if examples_key(config) not in examples:
            steps += [step.with_id(f"{step.id}-{number}") for step in data.example_steps(config)]
            examples[examples_key(config)] = steps[-1]
        for seed in seeds:
            seeded = config.model_copy(update={"seed": seed})
            trainer = data.trainer(seeded, examples[examples_key(config)])
            steps.append(trainer.with_id(f"Trainer-{number}-{seed}"))
            steps.append(
                data.evaluator(trainer, data.behaviour).with_id(f"Evaluator-{number}-{seed}")
            )
    pipeline = Pipeline("compare", root, components=steps, beam_pipeline_args=beam_args(judge.beam))
    run_steps(pipeline, root, {}, on_step)

    def artifact(step: str, output: str) -> str:
        [execution] = files.numbered_children(files.join(root, step, output))
        return files.join(root, step, output, str(execution))

    def figures(number: int, seed: int) -> PerUser:
        found = files.read_record(artifact(f"Evaluator-{number}-{seed}", "evaluation"), PerUser)
        run = files.read_record(artifact(f"Trainer-{number}-{seed}", "model"), TrainingSummary)
        latent = {} if run.kl is None else {"all": run.kl} | run.surprise
        return PerUser(figures=found.figures | {f"KL, {k}": (kl, []) for k, kl in latent.items()})

    return {
        name: [figures(number, seed) for seed in seeds] for number, name in enumerate(variants, 1)
    }
