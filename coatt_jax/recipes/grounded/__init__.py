"""The recipe of `best` and `fast`: frozen towers, kernel ridge regression and stacking."""
