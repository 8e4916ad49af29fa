"""The command line: a module per command, each of which parses, calls and prints.

Nothing here imports NumPy until a command runs, so help and completion answer at once.
"""

import gc
import os


def main() -> None:
    """Run the command named by `sys.argv`."""
    # No method leans on BLAS, whose threads would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so most collections would be for nothing.
    gc.set_threshold(100_000)
    from meanseg.cli.app import app

    try:
        app(prog_name="meanseg")
    finally:
        gc.freeze()
