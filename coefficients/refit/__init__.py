"""The logic of the live refit: which stays count, how a model is refitted, and when it is replaced."""
