"""The normal model's entry in the catalog."""

from mcparity.core.errors import InputError, create_unknown_error
from mcparity.core.options import require_positive
from mcparity.models.family import ModelFamily, SimulatedSubject, StudyDesign
from mcparity.models.normal import cases, simulator
from mcparity.models.normal.model import NormalModel
from mcparity.models.normal.priors import TUTORIAL_PRIORS, NormalOptions


def _simulate_study(options: NormalOptions, study: StudyDesign) -> list[SimulatedSubject]:
    for name in study.task_options:
        raise InputError(f"The normal model has no {name}. Drop --{name}.")
    for name in study.parameters.keys() - set(NormalModel.names):
        raise create_unknown_error("parameter", name, NormalModel.names)
    fixed_values = dict(study.parameters)
    if not study.from_priors:
        fixed_values = cases.CASE_DEFINITIONS["tutorial"].truth | fixed_values
    subjects = []
    for rng in map(study.create_rng, range(study.subject_count)):
        priors = options.override_priors(TUTORIAL_PRIORS)
        truth = simulator.draw_parameters(priors, rng) | fixed_values
        require_positive(sigma=truth["sigma"])
        values = simulator.simulate_values(truth, study.observation_count, rng)
        subjects.append((truth, {"value": values}))
    return subjects


NORMAL = ModelFamily(
    name="normal",
    summary="Measurements with an unknown mean and sd",
    parameters=NormalModel.names,
    options_class=NormalOptions,
    case_definitions=cases.CASE_DEFINITIONS,
    case_factory=cases.create_case_model,
    subject_factory=NormalModel.from_values,
    simulate_study=_simulate_study,
)
