"""Events as messages and as tables, to and from the columns that `windows` takes."""
