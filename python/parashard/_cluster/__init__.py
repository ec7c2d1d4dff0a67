"""A process's connections to the servers and to the other trainers."""
