"""`python -m prl_keras` is the `prl` command."""

from prl_keras.cli import main

if __name__ == "__main__":
    main()
