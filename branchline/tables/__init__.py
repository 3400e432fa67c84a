"""Tables as people save them, and the recipes that turn their columns into a model's input.

Importing this package is cheap: polars is loaded when the first file is read.
"""

import os

from branchline.tables.choosing import ColumnNote, fit_recipe
from branchline.tables.reading import read_table
from branchline.tables.recipe import Category, Date, Number, Recipe
from branchline.tables.table import Table

# Polars reads this when it is imported. It would otherwise hold freed memory for over a second,
# which is just when clustering needs it.
os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")

__all__ = [
    "Category",
    "ColumnNote",
    "Date",
    "Number",
    "Recipe",
    "Table",
    "fit_recipe",
    "read_table",
]
