"""From records to tables, figures and differences with their intervals."""
