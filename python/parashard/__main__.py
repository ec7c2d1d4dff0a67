"""`python -m parashard` is the `parashard` command, with this Python for scripts."""

from _parashard_command import main

if __name__ == "__main__":
    main()
