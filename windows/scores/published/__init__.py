"""One file for each score, holding its table as `SCORE`.

`a |x| b` reads: a points below x, and b from x upward. With `|>x|`, b starts just above x.
Units are the catalogue's.
"""
