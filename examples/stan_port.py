"""Is my Stan program the same model as my PyMC one? It needs CmdStan.

python examples/stan_port.py
mcparity validate --model examples/my_model.py:model --sampler examples/dose_response.stan
"""

from pathlib import Path

from my_model import model

import mcparity

program = Path(__file__).with_name("dose_response.stan")

# A slip that ports from JAGS often have: a variance where Stan takes an sd.
slip = Path("slip.stan")
slip.write_text(
    program.read_text().replace("normal(0, 2)", "normal(0, 4)").replace("0, 5)", "0, 25)")
)

print(mcparity.validate(model, [str(program), str(slip)]))
