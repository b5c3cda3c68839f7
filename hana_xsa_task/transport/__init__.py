"""HTTP with credentials, deadlines and retries. Knows nothing of jobs."""
