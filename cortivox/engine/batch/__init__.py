"""Running a job over many recordings, on threads, processes or a cluster."""
