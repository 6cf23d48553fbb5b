"""Check draws from another language: here, a Metropolis sampler in awk that writes a CSV.

python examples/other_language.py

Any program will do. It reads the data, and writes a row per draw under the parameters' names.
"""

import subprocess
from pathlib import Path

import mcparity

PROGRAM = r"""
function normal() { return sqrt(-2 * log(1 - rand())) * cos(6.283185307179586 * rand()) }
function logp(m, s) {
    return -m * m / 20000 - n * log(s) - (squares - 2 * m * sum + n * m * m) / (2 * s * s)
}
NR > 1 { n++; sum += $1; squares += $1 * $1 }
END {
    srand(1); print "chain,mean,sd"
    for (chain = 1; chain <= 4; chain++) {
        m = -20; s = chain
        for (t = 0; t < 25000; t++) {
            m2 = m + 0.8 * normal(); s2 = s + 0.6 * normal()
            if (s2 > 0 && s2 < 10 && log(1 - rand()) < logp(m2, s2) - logp(m, s)) { m = m2; s = s2 }
            print chain "," m "," s
        }
    }
}
"""

mcparity.simulate("normal", case="tutorial", out="data.csv")
with Path("draws.csv").open("w") as draws:
    subprocess.run(["awk", "-F,", PROGRAM, "data.csv"], stdout=draws, check=True)

# The chains start far away. The first report says so, and the second drops those draws.
for burn_in in (0, 1000):
    report = mcparity.validate(
        "normal",
        case="tutorial",
        draws="draws.csv",
        rename={"mean": "mu", "sd": "sigma"},
        burn_in=burn_in,
        tolerance=0.15,
    )
    print(report)
