"""The options that Beam runs with."""

from intentrec.components.runtime.machine import usable_threads
from intentrec.schemas.config import BeamConfig
from intentrec.schemas.errors import InputError


def beam_args(settings: BeamConfig) -> list[str]:
    """Returns Beam's command-line arguments for `settings`.

    Locally there is a thread for each usable core, since Arrow, NumPy and TensorFlow release the
    GIL. Processes would take ten seconds to import them, for each Beam job.
    """
    options: dict[str, object] = {"runner": settings.runner}
    if settings.is_local:
        options["direct_num_workers"] = usable_threads()
    if settings.runner == "DaskRunner":
        options["runner"] = "apache_beam.runners.dask.dask_runner.DaskRunner"
        options["dask_partition_size"] = 1  # Without this, one worker would get every task.
    elif not settings.is_local and "sdk_container_image" not in settings.options:
        raise InputError("set beam.options.sdk_container_image to the image that has intentrec")
    # Without it, TFX spends 2 s a step on packaging itself for workers that already have it.
    options["sdk_container_image"] = "unused"
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, values in (options | settings.options).items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]


LOCAL_ARGS = beam_args(BeamConfig())
