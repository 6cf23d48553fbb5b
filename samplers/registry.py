"""The registry of named samplers: built-in ones, and those that installed packages add."""

from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec

ENTRY_POINT_GROUP = "mcparity.samplers"
NATIVE_SAMPLERS = ("metropolis", "adaptive", "independence", "hmc")
_STAN_INSTALL_COMMAND = "conda install -c conda-forge cmdstan cmdstanpy"


@dataclass(frozen=True)
class RegistryEntry:
    import_path: str  # module:object
    summary: str
    dependencies: tuple[str, ...] = ()  # Libraries that are not installed with mcparity.

    @property
    def skip_reason(self) -> str:
        """The reason that the sampler cannot run in this environment, or an empty string."""
        for name in self.dependencies:
            if not find_spec(name):
                command = _STAN_INSTALL_COMMAND if name == "cmdstanpy" else f"pip install {name}"
                return f"{name} is not installed. Install it with: {command}"
        if "cmdstanpy" in self.dependencies:
            return _get_cmdstan_skip_reason()
        return ""


def _get_cmdstan_skip_reason() -> str:
    import cmdstanpy

    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        return f"CmdStan is not installed. Install it with: {_STAN_INSTALL_COMMAND}"
    return ""


def _create_entry(relative_path: str, summary: str, *dependencies: str) -> RegistryEntry:
    return RegistryEntry(f"mcparity.samplers.{relative_path}", summary, dependencies)


BUILT_IN = {
    "metropolis": _create_entry("metropolis:Metropolis", "The tutorials' fixed normal step"),
    "adaptive": _create_entry("adaptive:Adaptive", "A random walk that warm-up shapes"),
    "independence": _create_entry(
        "independence.sampler:Independence", "Proposals from a fitted mixture"
    ),
    "hmc": _create_entry("hmc.sampler:Hmc", "Hamiltonian Monte Carlo, with a metric from warm-up"),
    "pymc-nuts": _create_entry("backends.pymc_steps:PymcNuts", "PyMC's NUTS"),
    "pymc-metropolis": _create_entry("backends.pymc_steps:PymcMetropolis", "PyMC's Metropolis"),
    "pymc-slice": _create_entry("backends.pymc_steps:PymcSlice", "PyMC's slice sampler"),
    "nutpie": _create_entry("backends.nutpie_nuts:Nutpie", "nutpie's NUTS"),
    "emcee": _create_entry("backends.emcee_ensemble:Emcee", "emcee's stretch move", "emcee"),
    "blackjax-rwm": _create_entry(
        "backends.blackjax_kernels:BlackjaxRandomWalk", "BlackJAX's random walk", "blackjax", "jax"
    ),
    "blackjax-nuts": _create_entry(
        "backends.blackjax_kernels:BlackjaxNuts", "BlackJAX's NUTS", "blackjax", "jax"
    ),
    "numpyro-nuts": _create_entry(
        "backends.numpyro_nuts:NumpyroNuts", "NumPyro's NUTS", "numpyro", "jax"
    ),
    "stan": _create_entry("adapters.stan:Stan", "CmdStan's NUTS", "cmdstanpy"),
}


def get_registered_samplers() -> dict[str, RegistryEntry]:
    """Return every sampler by name. An entry point cannot override a built-in name."""
    samplers = dict(BUILT_IN)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        if entry_point.name not in BUILT_IN:
            package = entry_point.dist.name if entry_point.dist else entry_point.module
            samplers[entry_point.name] = RegistryEntry(entry_point.value, f"From {package}")
    return samplers
