"""Count, size distribution, shape and spacing of the sections of separate particles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from nital.analyses.particles.base import (
    STANDARDS_NOTE,
    ParticleAnalysis,
    Survey,
    assemble_class_map,
    build_diameter_chart,
    estimate_area_error,
    measure_particle_fraction,
)
from nital.analyses.particles.filters import apply_filter, parse_filter, parse_size_classes
from nital.analyses.particles.marks import MarkParticles, build_extent
from nital.analyses.particles.proposal import ThresholdPlan, Tone, check_outlines, plan_threshold, split_at_necks
from nital.analyses.particles.sizes import (
    PERCENTILES,
    WEIGHTINGS,
    compute_frame_weights,
    estimate_percentiles,
    estimate_weighted_mean,
    measure_neighbour_distances,
    tabulate_sizes,
)
from nital.errors import NitalError, NotMeasurableError
from nital.image.lazy import map_pixels
from nital.image.masks import label_with_statistics
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels, read_rows, split_row_bands
from nital.measure.estimate import Estimate
from nital.measure.nodularity import fill_particle_holes
from nital.measure.regions import Regions, build_object_table, measure_regions
from nital.report.overlay import build_object_overlay
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleRecipe
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap
from nital.segmentation.particles.brightness import sample_pixel_grid
from nital.segmentation.particles.segmenter import Surface
from nital.text import fold_name

ISO_4499_GRAIN_COUNT = 200
_CLASS_NAMES = "measured", "cut by the frame", "filtered out"


class ParticleRecipe(RoleRecipe):
    threshold: float | None = Field(
        default=None,
        gt=0,
        lt=255,
        description="The grey level (0 to 255) between particles and matrix; found if not given.",
    )
    tone: Tone | None = Field(default=None, description="Whether particles are dark or bright; by default the rarer.")
    phase: str | None = Field(default=None, description="The class of a phase --model that holds the particles.")
    keep_touching: bool = Field(default=False, description="Measure particles that touch as one.")
    keep_holes: bool = Field(default=False, description="Do not fill the holes in compact particles.")
    filter: str | None = Field(
        default=None, description='Conditions on the table\'s columns, such as "diameter_um>=2, aspect_ratio<3".'
    )
    size_classes: str | None = Field(default=None, description="The diameters in µm between classes, such as 1,2,5.")

    @field_validator("filter", "size_classes", mode="before")
    @classmethod
    def _check_text(cls, value: Any, info: Any) -> Any:
        text = "; ".join(map(str, value)) if isinstance(value, list | tuple) else value
        if isinstance(text, str):
            (parse_filter if info.field_name == "filter" else parse_size_classes)(text)
        return text


class ParticleSizeAnalysis(ParticleAnalysis[ParticleRecipe]):
    """Measure the count, size distribution, shape and spacing of carbides, precipitates or powders."""

    kind = "particles"
    options_model = ParticleRecipe
    title = "Particles"
    object_name = "particle"
    method = "threshold"
    tools = OBJECT_TOOLS
    roles = Role("particle", "Click particles, both large and small."), Role("matrix", "Click what lies between them.")
    particle_roles = ("particle",)
    check_tolerances: ClassVar = {"area_percent": (0.3, 0.5)}

    def __init__(self, options: ParticleRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        if options.phase and not self.model:
            raise NitalError("--phase names a class of a model. Give --model too.")
        if options.threshold:
            self.check_tolerances = {}  # type: ignore[misc]  # a given level does not suit a re-toned copy
        self.conditions = parse_filter(options.filter or "")
        limits = parse_size_classes(options.size_classes) if options.size_classes else []
        self.size_classes = dict(zip(_name_size_classes(limits), pairwise([0, *limits, np.inf]), strict=False))
        self.quantities = self._list_quantities()

    def _list_quantities(self) -> list[Quantity]:
        mean: dict[str, Any] = {"aggregation": "ratio", "group": "Means by number"}
        classes: dict[str, Any] = {
            "aggregation": "ratio",
            "precision": 1,
            "needs_scale": True,
            "group": "Size classes, by number",
        }
        return [
            Quantity("particle_count", "Particles", aggregation="sum", precision=0, headline=True),
            Quantity("area_percent", "Area fraction", "%", aggregation="area", precision=2, headline=True),
            Quantity("particles_per_mm2", "Density", "per mm²", aggregation="ratio", headline=True),
            *(
                Quantity(
                    f"d{percentile}{suffix}_um",
                    f"D{percentile} by {name}",
                    "µm",
                    aggregation="derived",
                    headline=not suffix,
                    group="Diameter",
                    resolution_um=0,
                )
                for suffix, name in WEIGHTINGS.items()
                for percentile in PERCENTILES
            ),
            Quantity("mean_diameter_um", "Diameter", "µm", resolution_um=0, **mean),
            Quantity("mean_aspect_ratio", "Aspect ratio", **mean),
            Quantity("mean_circularity", "Circularity", bounds=(0, 1), **mean),
            Quantity("nearest_neighbour_um", "Nearest neighbour, between centres", "µm", resolution_um=0, **mean),
            Quantity(
                "mean_intercept_um",
                "Mean intercept",
                "µm",
                aggregation="ratio",
                resolution_um=0,
                min_count=ISO_4499_GRAIN_COUNT,
                count_name="particles",
            ),
            Quantity("largest_particle_um", "Largest particle", "µm", aggregation="max"),
            *(
                Quantity(f"size_class_{number}_percent", name, "%", **classes)
                for number, name in enumerate(self.size_classes, 1)
            ),
        ]

    def match_model_classes(self, classes: Sequence[str]) -> tuple[str, ...]:
        names = [fold_name(name) for name in classes]
        if self.options.phase is None and "particle" in names:
            return super().match_model_classes(classes)
        if (phase := fold_name(self.options.phase or "")) not in names:
            raise NitalError(f"Give --phase, the model's class that holds the particles: one of {', '.join(classes)}.")
        return tuple("particle" if name == phase else name if name in (MOUNT, IGNORE) else "matrix" for name in names)

    def _plan_threshold(self, image: Micrograph) -> ThresholdPlan:
        plan = plan_threshold(image, self.options.threshold, self.options.tone)
        if self.options.threshold is None and not self.options.keep_touching:
            check_outlines(plan)
        return plan

    def find_specimen(self, image: Micrograph) -> Micrograph:
        """Dark resin is the matrix of a powder, so it is mount only beside one solid piece."""
        specimen = super().find_specimen(image)
        areas = label_with_statistics(sample_pixel_grid(specimen).valid)[1][:, 4]
        return specimen if areas.max() > max(0.8 * areas.sum(), 0.25 * sample_pixel_grid(image).valid.sum()) else image

    def plan_particles(self, surface: Surface) -> MarkParticles:
        return self._plan_threshold(surface.image).mark_particles

    def propose(self, image: Micrograph) -> ClassMap:
        specimen = self.find_specimen(image)
        plan = self._plan_threshold(specimen)
        return assemble_class_map(build_extent(image, specimen), Survey(), ("particle", "matrix"), plan.classify)

    def number_particles(self, mask: np.ndarray) -> np.ndarray:
        mask = mask if self.options.keep_holes else fill_particle_holes(mask).view(np.uint8)
        labels = super().number_particles(mask)  # which also clears the specks from `mask`
        return labels if self.options.keep_touching else split_at_necks(mask)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, counted, pixel_size_um = segmentation.labels, self.select_counted(segmentation), image.pixel_size_um
        if not pixel_size_um and any("_um" in name for name, _, _ in self.conditions):
            raise NotMeasurableError("The filter has a length in µm, which needs a scale. Give --pixel-size.")
        numbers, regions = measure_regions(labels, counted)
        table = build_object_table(numbers, regions, pixel_size_um, self.object_name) | {"solidity": regions.solidity}
        is_kept = apply_filter(self.conditions, table)
        is_whole, box = is_kept & ~regions.is_cut, _find_bounding_box(counted)
        weights = compute_frame_weights(regions, *box[2:]) * is_whole
        distances_px, distance_weights = np.full(len(numbers), np.nan), np.zeros(len(numbers))
        centres = np.column_stack(regions.centre)[is_kept]
        distances_px[is_kept], distance_weights[is_kept] = measure_neighbour_distances(centres, box)
        table |= {
            "nearest_neighbour_um": distances_px * (pixel_size_um or np.nan),
            "counted": is_kept,
            "weight": weights,
        }

        kept_numbers = np.zeros(numbers.max(initial=0) + 2, np.uint8)
        kept_numbers[numbers[is_kept]] = 1
        fraction, area_px = measure_particle_fraction(
            map_pixels(partial(np.take, kept_numbers, mode="clip"), labels), counted
        )
        error = estimate_area_error(segmentation, "particle", regions[is_kept], area_px)
        estimates = {
            "particle_count": Estimate(value=int(is_kept.sum())),
            "area_percent": replace(fraction, systematic=error),
        }
        for name in "aspect_ratio", "circularity":
            estimates[f"mean_{name}"] = estimate_weighted_mean(table[name][is_whole], weights[is_whole])
        sizes: list[list[float]] = []
        if pixel_size_um:
            sizes = tabulate_sizes(table["diameter_um"][is_whole], weights[is_whole])
            estimates |= estimate_percentiles([sizes])
            estimates |= self._measure_sizes(regions[is_whole], weights[is_whole], pixel_size_um, area_px)
            is_certain = distance_weights > 0
            estimates["nearest_neighbour_um"] = estimate_weighted_mean(
                table["nearest_neighbour_um"][is_certain], distance_weights[is_certain]
            )
            estimates["largest_particle_um"] = Estimate(value=float(table["feret_max_um"][is_kept].max(initial=0)))
        if regions.area_px[is_kept & ~is_whole].sum() > 2 * regions.area_px[is_whole].sum():
            cause = (
                "Most of the particles' area is cut by the frame, so large ones are missed. Photograph a larger field."
            )
            estimates |= {key: replace(one, cause=cause) for key, one in estimates.items() if key != "area_percent"}
        classes = np.select([is_whole, is_kept], [0, 1], 2)
        overlay = build_object_overlay(labels, counted, numbers, classes, _CLASS_NAMES[: 2 + bool(self.conditions)])
        return Measurement(
            estimates,
            overlay if self.options.keep_touching else replace(overlay, outline=(0, 0, 0)),
            table,
            [build_diameter_chart("Particle size", regions[is_whole], pixel_size_um, weights[is_whole])]
            if is_whole.any()
            else [],
            list({one.cause for one in estimates.values() if one.cause}),
            details={"size_distribution": sizes},
            counted=counted,
        )

    def _measure_sizes(
        self, whole: Regions, weights: np.ndarray, pixel_size_um: float, area_px: int
    ) -> dict[str, Estimate]:
        diameters, perimeters = whole.diameter_px * pixel_size_um, whole.perimeter_px
        density = Estimate.from_density(float(weights.sum()), area_px * (pixel_size_um / 1000) ** 2)
        estimates = {
            "particles_per_mm2": replace(density, count=len(whole)),
            "mean_diameter_um": estimate_weighted_mean(diameters, weights),
            # Over all directions, a section's mean chord is π A / P, and lines hit it in proportion to P.
            "mean_intercept_um": estimate_weighted_mean(
                np.pi * whole.area_px / perimeters * pixel_size_um, weights * perimeters * pixel_size_um
            ),
        }
        for number, (low, high) in enumerate(self.size_classes.values(), 1):
            estimates[f"size_class_{number}_percent"] = Estimate.from_share(
                weights, (diameters >= low) & (diameters < high)
            )
        return estimates

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        tables = [
            np.multiply(np.reshape(one.size_distribution, (-1, 3)), (1, one.weight, one.weight)).tolist()
            for one in fields
            if one.pixel_size_um
        ]
        return estimate_percentiles(tables)

    def describe_method(self) -> list[str]:
        threshold = self.options.threshold
        level = f"grey level {threshold:g}" if threshold else "halfway between their grey levels, in evened light"
        touching = "measured as one" if self.options.keep_touching else "separated at their necks"
        return [
            f"Without clicks, labels or a model, the threshold between particles and matrix is {level}. Specks under "
            f"4 pixels are left out. Particles that touch are {touching}."
            + " Holes in compact particles are filled." * (not self.options.keep_holes)
            + f" Only those with {self.options.filter} count." * bool(self.conditions),
            "Sizes are those of plane sections, not of the particles in space. A diameter is that of the circle of "
            "equal area. The count and the area fraction take in particles that the frame cuts. Sizes, shapes and the "
            "density leave them out, and weight each other particle by the inverse of its chance to lie wholly in the "
            "frame (Miles and Lantuéjoul). The mean intercept, as in ISO 4499-2, is π times area over perimeter.",
            f"{STANDARDS_NOTE} Unconfirmed: the {ISO_4499_GRAIN_COUNT} grains of ISO 4499-2.",
        ]


def _name_size_classes(limits: list[float]) -> list[str]:
    middle = (f"{low:g} to {high:g} µm" for low, high in pairwise(limits))
    return [f"Under {limits[0]:g} µm", *middle, f"From {limits[-1]:g} µm"] if limits else []


def _find_bounding_box(counted: Labels) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    in_row, in_column = np.zeros(counted.shape[0], bool), np.zeros(counted.shape[1], bool)
    for rows in split_row_bands(counted):
        band = read_rows(counted, rows)
        in_row[rows], in_column = band.any(1), in_column | band.any(0)
    left, top = int(in_column.argmax()), int(in_row.argmax())
    return (
        left,
        top,
        len(in_column) - int(in_column[::-1].argmax()) - left,
        len(in_row) - int(in_row[::-1].argmax()) - top,
    )


run_particles = make_run_function(
    ParticleSizeAnalysis,
    example="""
    >>> import numpy as np
    >>> y, x = np.mgrid[:200, :250] % 50
    >>> image = np.where(np.hypot(x - 25, y - 25) < 10, 220, 60).astype(np.uint8)
    >>> specimen = nital.run_particles(image, pixel_size_um=1).specimens[0]
    >>> specimen.particle_count, round(specimen.d50_um)
    (20, 20)
    """,
)
train_particles = make_train_function(ParticleSizeAnalysis)
