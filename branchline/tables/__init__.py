"""Tables as people save them, and the recipes that turn their columns into a model's input.

Importing this package is cheap: polars is loaded when the first file is read.
"""

from branchline.tables.choosing import ColumnNote, fit_recipe
from branchline.tables.reading import read_table
from branchline.tables.recipe import Category, Date, Number, Recipe
from branchline.tables.table import Table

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
