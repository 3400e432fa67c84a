"""One server a file. Each runs in its own environment, and imports nothing from Branchline."""
