"""What the options for reading a file can be."""

from typing import Literal

Order = Literal["dmy", "mdy", "ymd"]  # of the parts of a date
RepeatedHour = Literal["first", "second", "reject"]
Mark = Literal["point", "comma"]  # before decimals
