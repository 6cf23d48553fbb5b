"""Compare step sizes. Every one that passes is right, and the report ranks them by speed.

python examples/step_sizes.py
mcparity validate --model normal --case tutorial --sampler 'metropolis[step=0.2]' --sampler ...
"""

import mcparity

samplers = [f"metropolis[step={step}]" for step in (0.02, 0.2, 0.8, 3)]
print(mcparity.validate("normal", samplers, case="tutorial", out="reports/step-sizes"))
