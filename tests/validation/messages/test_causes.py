import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcparity.validation.audit.conclusions import AuditEvidence
from mcparity.validation.messages.causes import Symptoms, select_causes
from mcparity.validation.runs.profile import SamplerProfile

KERNEL = {"form": "python", "can_probe": True, "is_markov": True, "density_calls": 1.0}


@pytest.mark.parametrize(
    ("profile", "audit", "expected"),
    [
        ({"density_calls": 3.0, "move_rate": 1.0, "dim": 2}, {}, "only accepted draws"),
        ({"is_markov": False}, {"has_hidden_state": True}, "adaptation never stops"),
        ({"is_markov": False}, {"has_noisy_density": True}, "noisy estimate"),
        ({"is_markov": False}, {"resamples": True}, "resampling weights"),
        ({"gradient_calls": 9.0}, {"has_many_decisions": True}, "U-turns"),
        ({"gradient_calls": 9.0}, {}, "mass matrix"),
        ({"is_markov": False, "density_calls": 9.0}, {}, "swap overwrites"),
        ({"density_calls": 0.0}, {}, "its own arithmetic"),
    ],
)
def test_the_first_cause_fits_what_the_sampler_did(profile, audit, expected):
    symptoms = Symptoms(SamplerProfile(**KERNEL | profile), "too wide", AuditEvidence(**audit))
    causes = select_causes(symptoms)
    assert expected in causes[0]
    assert "ellip" not in " ".join(causes)


@given(
    st.builds(
        SamplerProfile,
        form=st.sampled_from(["python", "command", "stan", "file"]),
        is_markov=st.booleans(),
        is_weighted=st.booleans(),
        density_calls=st.floats(0, 50),
        gradient_calls=st.floats(0, 9),
        move_rate=st.floats(0, 1),
    ),
    st.builds(AuditEvidence, has_noisy_density=st.booleans(), resamples=st.booleans()),
    st.sampled_from(["shifted", "too narrow", "misshapen", "heavy in the tails"]),
    st.booleans(),
)
def test_there_are_one_to_three_causes(profile, audit, pattern, is_multimodal):
    assert 1 <= len(select_causes(Symptoms(profile, pattern, audit, True, is_multimodal))) <= 3
