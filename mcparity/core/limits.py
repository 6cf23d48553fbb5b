"""Input size limits. Each is well above realistic use."""

MAX_FILE_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 50_000_000  # A workbook is compressed, and slow to parse.
MAX_ROWS = 10_000_000
MAX_CELLS = 50_000_000  # Rows times columns of a table, or of a draws file.
MAX_ARMS = 100
MAX_PARAMETERS = 200  # A random walk needs about 100 million draws to pass at this size.
MAX_GROUP_PARAMETERS = 15_000  # In `fit`, whose draws then take 2 GB.
MAX_POINTWISE_VALUES = 40_000_000  # Draws times observations of a stored log-likelihood.
# Observations of one subject, whose pointwise log-likelihood is held in memory at once.
MAX_RANKED_OBSERVATIONS = 100_000
MAX_DETERMINISTICS = 200  # Total elements. Deterministics beyond the limit are not compared.
MAX_DRAWS = 1_000_000_000  # The budget of one run. Long runs are thinned as they go.
MAX_KEPT_VALUES = 250_000_000  # Draws times parameters held at once: 2 GB.
MAX_CHAINS = 4096
MAX_WARMUP = 1_000_000  # Steps per chain.
MAX_SIMULATIONS = 1_000_000
MAX_GEWEKE_ELEMENTS = 5000  # Of a kernel's parameters and statistics.
MAX_COMPARED_QUANTITIES = 2000  # Quantities that two sets of draws share.

# Squares of a spread must neither overflow nor underflow a double.
MIN_SPREAD = 1e-100
MAX_SPREAD = 1e100
# A double has 16 digits. Below this ratio of spread to size, too few are left for a posterior.
MIN_RELATIVE_SPREAD = 1e-11
