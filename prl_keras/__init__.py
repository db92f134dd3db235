"""Prioritized representation learning and novelty seeking in Keras.

Names load on first use: importing the package starts no TensorFlow and sets no flag.
"""

import lazy_loader

__version__ = "0.3.0"

# The names are listed once, in __init__.pyi, where editors and type checkers find them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
