"""The edge node: runs the branches that it is given, and answers data sources."""
