"""`python -m mcparity`."""

from mcparity.cli import main

if __name__ == "__main__":
    main()
