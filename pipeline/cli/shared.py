"""What several commands share: exit statuses, the progress display and the output folder."""

import argparse
import gc
import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from intentrec.schemas.errors import Busy, InputError

if TYPE_CHECKING:
    from intentrec.components.output.folder import OutputFolder

DONE, FAILED, BAD_INPUT, REFUSED = 0, 1, 2, 3
LOG_FILE = "intentrec.log"


def exit_status(command: Callable[[argparse.Namespace], int], options: argparse.Namespace) -> int:
    """Runs `command`, and turns any error into a line on standard error and an exit status."""
    # Beam and Google's client libraries warn at length, and some commands have no log file.
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[logging.NullHandler()])
    # Importing and tracing make millions of objects, and few are garbage.
    gc.set_threshold(200_000)
    try:
        return command(options)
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


@contextmanager
def progress_in(out: str) -> Iterator[Callable[[str], None]]:
    """Locks `out`, logs to a file there, and yields a function to call as each step starts."""
    from intentrec.components.output.locks import round_lock
    from intentrec.components.runtime import files
    from intentrec.pipeline.cli.progress import quiet_progress

    with ExitStack() as stack:
        try:
            # Lock first, since opening the log file would empty that of a running round.
            stack.enter_context(round_lock(files.absolute(out)))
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


def folder_of(options: argparse.Namespace) -> "OutputFolder":
    from intentrec.components.output.folder import OutputFolder
    from intentrec.components.runtime import files

    return OutputFolder(files.absolute(options.out))
