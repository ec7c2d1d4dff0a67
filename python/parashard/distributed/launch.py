"""`python -m parashard.distributed.launch` is `parashard launch`, with this Python for scripts."""

from _parashard_command import main

if __name__ == "__main__":
    main("launch")
