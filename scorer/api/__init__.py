"""The Python calls. Each runs the same code as its command, and returns what that would write."""
