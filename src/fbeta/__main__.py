"""Run the command as ``python -m fbeta``."""

from fbeta._cli import main

if __name__ == "__main__":
    main()
