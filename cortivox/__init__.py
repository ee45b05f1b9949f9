"""Cortivox: a fast speech decoding engine and HMM toolkit for the CPU.

The names in `__init__.pyi` load on first use, so importing the package costs nothing and loads no Numba.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
