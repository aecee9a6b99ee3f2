"""Reading and writing files: tables, times and numbers as users save them, and atomic output."""
