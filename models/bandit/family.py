"""The bandit's entry in the catalog."""

from mcparity.models.bandit import cases
from mcparity.models.bandit.group.model import BanditGroup
from mcparity.models.bandit.model import Bandit
from mcparity.models.bandit.priors import EXTENSION_PARAMETERS, BanditOptions
from mcparity.models.bandit.studies import DEFAULT_PARAMETERS, simulate_study
from mcparity.models.family import ModelFamily

BANDIT = ModelFamily(
    name="bandit",
    summary="A delta-rule learner that chooses among arms by softmax",
    parameters=(*DEFAULT_PARAMETERS, *EXTENSION_PARAMETERS),
    options_class=BanditOptions,
    case_definitions=cases.CASE_DEFINITIONS,
    case_factory=cases.create_case_model,
    subject_factory=Bandit.from_trials,
    simulate_study=simulate_study,
    group_factory=BanditGroup.from_trials,
)
