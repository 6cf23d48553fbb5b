"""The thresholds that several modules share. Others stand beside the code that uses them."""

DEFAULT_TOLERANCE = 0.05
LOOSE_TOLERANCE = 0.15  # It takes a ninth of the draws, in a run and in its reference.
COMPARE_TOLERANCE = 0.25  # Between two sets of draws. Two usual runs of 4 x 1,000 can show that.
MAX_TOLERANCE = 0.5

PARITY_ABSOLUTE = 1e-6  # The rounding error allowed between two log densities.

# The chance that a correct sampler fails: in a call of `validate` with up to 50 runs, in a
# calibration, or against a benchmark's baseline.
FALSE_ALARM_RATE = 0.001

# The length of a run.
WARMUP_SHARE = 0.1
LATE_SHARE = 0.25  # The end of a run that counts if a warm-up may take half of it.
PILOT_DRAWS = 10_000  # The first run, over all chains,
PILOT_STEPS = 500  # and at least this many steps per chain.
PASS_ESS = 100  # Divided by tolerance^2. With less, a ratio tempered by 5% would pass.
RELIABLE_ESS = 800  # A lower ESS is too noisy to extrapolate a run length from.
ESS_SAFETY_FACTOR = 1.3  # Aim this far past the ESS needed, so that one more comparison is enough.

# Convergence (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).
MAX_R_HAT = 1.01
MIN_ESS = 400
# These two are enough to show that a gross difference is real.
RELAXED_R_HAT = 1.1
RELAXED_ESS = 50

# The comparison. z is a difference over its standard error.
ECDF_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
TAIL_LEVELS = (0.001, 0.01, 0.99, 0.999)  # Cutting tails at 3 sd empties the outer two.
ECDF_MARGIN = 0.4  # Times the tolerance: what a shift of that many sds does to a normal's ECDF.
MARGIN_Z = 1.645  # Each difference is inside its margin with 95% confidence.
NOISE_Z = MARGIN_Z + 2.5  # A margin this many standard errors wide has room for noise as well.
SUSPICIOUS_Z = 3.5  # At most 2% of correct runs reach it. They are run longer.
SIGNIFICANT_Z = 5.0  # Two-sided 6e-7 per statistic, and so 2e-5 per run.
FAULT_Z = 6.0  # For a fault that no rerun confirms, such as copied chains.
EARLY_Z = 10.0  # Counts at any length, although a short run's standard errors are rough.
OUTSIDE_Z = 3.0  # Standard errors beyond a margin that make a difference clearly outside it.
RERUN_Z = 3.5  # A rerun tests one statistic in one direction: 2e-4.
# Above this kurtosis, products are too noisy, so dependence is computed from normal scores.
NORMAL_SCORE_KURTOSIS = 10
CLIP_SDS = 3.0  # Scores are clipped here in moments above the second.
MIN_VARIANCE = 1e-8  # For a statistic that is fixed, as between two quantities in proportion.
MAX_TRIPLE_QUANTITIES = 40  # Their 9,880 triples cost as much as all the other statistics together.

# Short calls from exact draws.
INVARIANCE_STEPS = 50  # Per chain. Chains are shorter if a batch would take more density calls
INVARIANCE_CALLS = 500_000  # than this.
INVARIANCE_EXTENSION_FACTOR = 4  # Chains this many times as long follow up a first test.
PROBING_CHAINS = 256  # To see what a few steps do from many starts,
TRIAL_CHAINS = 32  # and to measure how often steps move.
SHORT_CALL_STEPS = 20
MIN_MOVE_RATE = 0.05  # The share of steps that must move for a test to show anything.
TUNING_STEPS = 100  # A warm-up of this many steps would undo a change of `target.scale`.
KERNEL_CALLS = 4_000_000  # On a kernel case: the density calls of a long run, or of one call.

# The reference.
MIN_REFERENCE_ERROR = 3e-4  # The least error, in sds, that any statistic of an integral is given.
INTEGRAL_MAX_ERROR = 3e-3  # An integral that cannot get below this gives way to NUTS.
MIN_TAIL_DRAWS = 40  # Effective draws of a file beyond a quantile. Fewer make its error skewed.
# Where NUTS has diverged at all, each divergence, and three that a longer run might show, stands
# for one effective draw's worth of mass that it could not reach. In the centred eight schools
# that gives 0.8%, and 3% are missing. Up to this much is added to the reference's errors.
MAX_UNEXPLORED_MASS = 1.5e-3
MIN_MODE_MASS = 1e-3  # A mode with this share of the mass matters.

# Weights.
MAX_PARETO_K = 0.7  # Vehtari, Simpson, Gelman, Yao and Gabry 2024.

# Files.
MAX_ROUNDING_SDS = 0.3  # Values rounded to more sds than this are judged as they stand.

# Calibration.
CALIBRATION_DRAWS = 63  # Kept from each simulation, so that there are 64 ranks.
CALIBRATION_ESS = 150  # Per simulation. Thinned to 63, the draws are close to independent.
CALIBRATION_MAX_DRAWS = 50_000  # Per simulation.
CALIBRATION_WARMUP = 5000  # Steps dropped in a second round, for a sampler that may warm up.
