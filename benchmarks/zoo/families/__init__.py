"""A correct sampler of each family, whose `bug` option enables one common mistake.

They are compiled only to shorten the benchmark. In each module, `BUGS` lists the mistakes that
the thresholds were tuned on, and `LATER_BUGS` those written after the thresholds were fixed.
"""
