"""`meanseg bench`: methods run on samples, their runs become results, and those a table."""
