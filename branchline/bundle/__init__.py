"""The bundle: a manifest, and the graphs and weights that it names by hash.

docs/bundle.md describes the format.
"""
