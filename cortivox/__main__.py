"""Makes `python -m cortivox` the same as the `cortivox` command."""

from cortivox.cli.main import main

if __name__ == "__main__":
    main()
