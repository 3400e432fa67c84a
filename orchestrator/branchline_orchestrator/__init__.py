"""The orchestrator: stores what is wanted, plans it, and tells the nodes."""
