"""Writing functions of ordinary IR that are likely to show a fault of a back end."""
