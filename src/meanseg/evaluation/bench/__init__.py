"""`meanseg bench`: contenders run on samples, their trials become standings, and those a table."""
