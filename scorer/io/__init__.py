"""Files, tables, dates and numbers, as users save them."""
