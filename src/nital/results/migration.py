"""Results of release 0.1 name no quantities. They get them from their own values, which stay as they are."""

from functools import reduce
from typing import Any

from nital.measure.estimate import Estimate
from nital.results.quantity import KeyPath, Quantity
from nital.results.schema import RunResult, Values

_TITLES = {"phases": "Phase fractions", "grains": "Grain size", "grade": "Grade"}


def add_quantities(result: RunResult) -> RunResult:
    kind = result.kind.removeprefix("measure-")
    quantities = [
        Quantity("grade", "Grade", headline=True),
        Quantity("good_area_percent", "Good area", "%", headline=True, interval_path=("good_area_interval_percent",)),
        Quantity("g_planimetric", "G, planimetric", precision=1, headline=kind == "grains"),
        *(Quantity(f"g_{name}", f"G, {name}", precision=1) for name in ("intercept", "abrams", "iso", "largest")),
        *(
            Quantity(
                f"{phase} fraction_percent",
                phase,
                "%",
                name=phase,
                headline=True,
                path=("fractions_percent", phase),
                interval_path=("fraction_intervals_percent", phase),
            )
            for phase in result.classes
        ),
    ]

    def add_estimates[Row: Values](row: Row) -> Row:
        found = {quantity.key: [_get_nested(row, path) for path in quantity.paths] for quantity in quantities}
        estimates = {
            key: Estimate(value=value, interval=ends) for key, (value, ends) in found.items() if value is not None
        }
        return row.model_copy(update={"estimates": estimates})

    images, specimens = list(map(add_estimates, result.images)), list(map(add_estimates, result.specimens))
    quantities = [quantity for quantity in quantities if any(quantity.key in image.estimates for image in images)]
    return result.model_copy(
        update={"title": _TITLES.get(kind, kind), "quantities": quantities, "images": images, "specimens": specimens}
    )


def _get_nested(row: Values, path: KeyPath) -> Any:
    return reduce(lambda found, key: found and found.get(key), path[1:], getattr(row, str(path[0]), None))
