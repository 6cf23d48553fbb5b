from . import testing as testing
from .api.animate import animate as animate
from .api.audit import audit as audit
from .api.bench import bench as bench
from .api.calibrate import calibrate as calibrate
from .api.compare import compare as compare
from .api.fit import fit as fit
from .api.geweke import geweke as geweke
from .api.load_report import load_report as load_report
from .api.sample import sample as sample
from .api.simulate import simulate as simulate
from .api.validate import validate as validate
from .core.errors import InputError as InputError
from .models.adapters.plain_density import Density as Density
from .models.adapters.pymc.twin import Twin as Twin
from .models.target import Target as Target
from .samplers.protocol import Problem as Problem
from .samplers.protocol import Sampler as Sampler

__version__: str
