"""The scripts in completions/, in real shells on a terminal."""

import os
import pty
import select
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
from commands import MEANSEG

SCRIPTS = Path(__file__).parents[2] / "completions"
SHELLS = {
    "bash": (["--norc", "-i"], ""),
    "zsh": (["-f", "-i"], "autoload -Uz compinit; compinit -u -D; "),
    "fish": (["--no-config", "-i"], ""),
}


def wait_for(path, terminal):
    deadline, screen = time.monotonic() + 30, b""
    while not (path.exists() and path.read_text().endswith("\n")):
        assert time.monotonic() < deadline, screen.decode(errors="replace")
        if select.select([terminal], [], [], 0.02)[0]:
            screen += (shown := os.read(terminal, 4096))
            if b"\x1b[0c" in shown:  # fish 4 waits for the terminal to say what it is.
                os.write(terminal, b"\x1b[?62c")
    return path.read_text()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_options_values_and_files(shell, here):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    # A stand-in passes completion on to the command, and writes down what it is run with.
    Path("meanseg").write_text(
        f'#!/bin/sh\n[ -z "$_MEANSEG_COMPLETE" ] || exec "{MEANSEG}"\necho "$@" > typed\n'
    )
    Path("meanseg").chmod(0o755)
    Path("picture.jpg").touch()
    flags, setup = SHELLS[shell]
    environment = {"PATH": f"{here}:{os.environ['PATH']}", "HOME": str(here), "TERM": "xterm"}
    terminal, inside = pty.openpty()
    attach = partial(os.login_tty, inside)
    with subprocess.Popen([shell, *flags], env=environment, preexec_fn=attach) as child:
        try:
            os.write(terminal, f"{setup}source {SCRIPTS}/meanseg.{shell}; echo > ready\n".encode())
            wait_for(here / "ready", terminal)
            os.write(terminal, b"meanseg seg\tpict\t--al\tmsp\t\n")
            assert wait_for(here / "typed", terminal) == "segment picture.jpg --algo mspp\n"
        finally:
            child.kill()
            os.close(terminal)
            os.close(inside)


def test_completion_imports_no_numpy():
    asking = {"_MEANSEG_COMPLETE": "complete_bash", "COMP_WORDS": "meanseg segment --al"}
    environment = {**os.environ, **asking, "COMP_CWORD": "2", "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([MEANSEG], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["--algo"]
    assert "numpy" not in done.stderr
