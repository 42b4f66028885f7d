"""`python -m experiments.benchmark`: speed, compile time and memory, beside other libraries."""
