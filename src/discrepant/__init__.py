"""Do two samples differ? Which model explains this one? Does that model fit?

Each name loads on first use, so importing the package is quick.
"""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
