"""`python -m bksvd_cli` is the `bksvd` command."""

from bksvd_cli.cli.main import main

if __name__ == "__main__":
    main()
