# The command's and the wheel's versions are read from this line.
__version__ = "0.1.0"
