"""The setuptools entry; the metadata is in pyproject.toml."""

from setuptools import setup

setup()
