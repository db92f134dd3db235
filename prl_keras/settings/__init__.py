"""Settings: their schemas, and how they are read from Python, TOML files and `--set`."""
