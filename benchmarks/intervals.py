"""Coverage of specimens' intervals by field count, and how often `compare` finds a difference where there is none.

    python benchmarks/intervals.py [TRIAL_COUNT]

Fields are simulated as counts: Poisson grains, and a binomial phase fraction. Their true values differ by a normal
deviation on the log or logit scale; 0.35 on the log scale is 0.5 G.
"""

import sys
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit

from nital.measure.estimate import Estimate, compute_wilson_interval
from nital.results.comparison import Sample, compare_samples
from nital.results.pooling import pool_estimates
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult

DEVIATIONS = 0, 0.1, 0.2, 0.35, 0.5, 0.7
FIELD_COUNTS = 1, 2, 3, 4, 5, 10
DENSITY, FRACTION = Quantity("q", "", "per mm²", aggregation="ratio"), Quantity("q", "", "%", aggregation="area")
generator = np.random.default_rng(0)


def simulate_grains(field_count, deviation, grain_count=150):
    means = grain_count * np.exp(generator.normal(-(deviation**2) / 2, deviation, field_count))
    return [Estimate.from_ratio(count, 1, count) for count in generator.poisson(means).tolist()], grain_count


def simulate_fractions(field_count, deviation, share=0.3, sample_count=200):
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    truth = 100 * np.average(expit(logit(share) + deviation * nodes), weights=weights)
    shares = generator.binomial(sample_count, expit(generator.normal(logit(share), deviation, field_count)))
    return [
        Estimate(value=100 * one, interval=compute_wilson_interval(one, sample_count))
        for one in (shares / sample_count).tolist()
    ], truth


def build_sample(quantity, estimates):
    fields = [ImageResult(image="", width=1, height=1, estimates={"q": one}) for one in estimates]
    pooled, statistics = pool_estimates(quantity, fields)
    specimen = SimpleNamespace(specimen="", estimates={"q": pooled}, statistics={"q": statistics})
    return Sample("", SimpleNamespace(kind="", images=fields), specimen, None)


def print_table(title, rows, run_trial, trial_count):
    print(f"\n{title}, %\nfields   " + "".join(f"{deviation:7}" for deviation in DEVIATIONS))
    for row in rows:
        shares = [np.mean([run_trial(row, deviation) for _ in range(trial_count)]) for deviation in DEVIATIONS]
        print(f"{row!s:9}" + "".join(f"{100 * share:7.1f}" for share in shares), flush=True)


def main(trial_count=2000):
    for title, quantity, simulate in ("Grains", DENSITY, simulate_grains), ("Fraction", FRACTION, simulate_fractions):

        def is_covered(field_count, deviation, quantity=quantity, simulate=simulate):
            estimates, truth = simulate(field_count, deviation)
            low, high = build_sample(quantity, estimates).get_estimate(quantity).interval
            return low <= truth <= high

        print_table(f"{title}: coverage", FIELD_COUNTS, is_covered, trial_count)

    def has_difference(field_counts, deviation):
        samples = [build_sample(FRACTION, simulate_fractions(count, deviation)[0]) for count in field_counts]
        return compare_samples(*samples, [FRACTION])[0].conclusion == "differs"

    pairs = (1, 1), (2, 2), (2, 8), (3, 8), (5, 5), (10, 10)
    print_table("Fraction: false differences", pairs, has_difference, trial_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
