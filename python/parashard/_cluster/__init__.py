"""A process's links to the servers and to the other trainers."""
