"""What every process needs: the HTTP guard, logs, secrets, threads and child processes."""
