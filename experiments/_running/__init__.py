"""From options to records: the data, the plan of runs, and carrying them out."""
