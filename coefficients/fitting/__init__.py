"""From labelled rows to predictors."""
