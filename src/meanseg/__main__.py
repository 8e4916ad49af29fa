"""`python -m meanseg` is the command."""

from meanseg.cli import main

main()
