"""Exits and lossy cuts, chosen on samples so that together they keep within one tolerance."""
