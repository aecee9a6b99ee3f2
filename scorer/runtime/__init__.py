"""What every process needs: the HTTP guard, logs, secrets, terminal text, threads and child processes."""
