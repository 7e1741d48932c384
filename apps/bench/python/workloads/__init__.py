"""The workloads of `../../src/workloads`, one to a file."""
