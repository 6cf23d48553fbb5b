"""Is my MCMC sampler right, and how fast is it?

This is the front door: the public API, the command line, files, processes and pages. It may import
`models`, `samplers` and `validation`. The names in __init__.pyi load on first use.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
