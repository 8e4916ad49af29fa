"""The command line: a module per command, each of which parses, calls and prints.

Nothing here imports NumPy until a command runs, so help and completion answer at once.
"""

import gc
import io
import os
import sys


def main() -> None:
    """Run the command named by `sys.argv`."""
    # No method leans on BLAS, whose threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so most collections would be for nothing.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale has α, or an arrow.
    from meanseg.cli.app import app

    try:
        app(prog_name="meanseg")
    except OSError as error:  # Such as stdout on a full disk; inputs and results name their own.
        sys.exit(f"meanseg: {error}")
    finally:
        gc.freeze()
