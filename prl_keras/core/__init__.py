"""What every other package stands on: errors, files, seeds and the base of all parts."""
