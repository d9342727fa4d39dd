"""`uvqa sweep`: the runs behind a table of either paper, as a list of ordinary commands."""
