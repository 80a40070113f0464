"""Learn a network's tables from a table of cases: by counting, or by EM on expected counts."""
