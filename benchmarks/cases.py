"""Every command and public function, as `everything.py` calls it. `{s}` is the input's size.

A command and the function behind it take different large inputs, so that between them they cover more.
"""

from typing import NamedTuple

SMALL = (512, 512)
TITLES = {"wide": "20 Mpx", "many": "200 images", "fine": "50,000 grains", "field": "3 Mpx"}
SHAPES = {"small": SMALL, "wide": (4000, 5000), "many": SMALL, "field": (1500, 2000)}
COUNTS = {"small": 1, "wide": 1, "many": 200}
SIMULATORS = {
    "iron": "simulate_iron",
    "porosity": "simulate_porosity",
    "inclusions": "simulate_inclusions",
    "layers": "simulate_coating",
    "decarb": "simulate_decarburisation",
    "dendrites": "simulate_dendrites",
}
TRAINABLE = {  # the roles of the dark and the bright pixels, after any mount
    "iron": ("graphite", "matrix"),
    "porosity": ("pore", "metal"),
    "inclusions": ("oxide", "matrix"),
    "layers": ("mount", "layer 1", "substrate"),
    "decarb": ("mount", "core", "ferrite"),
    "dendrites": ("interdendritic", "primary"),
}


class Case(NamedTuple):
    """`text` is a command line or a Python expression. `peer` is an expression of `peers.py` that gives seconds."""

    text: str
    large: str | None = None
    peer: str | None = None

    @property
    def is_python(self):
        return "(" in self.text

    @property
    def name(self):
        if self.is_python:
            return self.text.split("(")[0]
        return " ".join(word for word in self.text.split()[:2] if word.replace("-", "").isalpha() and word[0] != "-")

    @property
    def title(self):
        methods = [
            method for method in ("hybrid", "glcm", "threshold", "finetune", "ferrite-pearlite") if method in self.text
        ]
        return " ".join([f"`{self.name}`", *methods])


STEEL, ALLOY = "steel-{s}/images", "aluminium-{s}/images"
STEEL_MASKS, ALLOY_MASKS = "steel-{s}/masks", "aluminium-{s}/masks"
POINTS, CLICKS = "steel-{s}/points.csv", "aluminium-{s}/points.csv"
ONE_STEEL, ONE_ALLOY = f"{STEEL}/steel-001.png", f"{ALLOY}/aluminium-001.png"
ONE_MASK = f"{ALLOY_MASKS}/aluminium-001.png"
RUN = "--pixel-size 0.5 -o out"

FOREST_TRAINING = "time_training('steel-{s}')"
FOREST_RUN = f"time_directory(add_file_output(predict_forest_phases), '{STEEL}')"
OTSU_RUN = f"time_directory(add_file_output(threshold_otsu_phases), '{STEEL}')"
WATERSHED_RUN = f"time_directory(add_file_output(measure_watershed_grains), '{ALLOY}')"
REGIONPROPS = f"time_directory(build_grain_table, '{ALLOY_MASKS}')"

PARTICLE_PEERS = {
    kind: f"time_directory(add_file_output(measure_particles), '{kind}-{{s}}')"
    for kind in ("iron", "porosity", "inclusions")
}

COMMANDS = [
    Case(f"info {ONE_STEEL}", "wide"),
    Case(f"objective save 10x {ONE_STEEL} --pixel-size 0.5", "wide"),
    Case("objective calibrate 20x micrometer.png --division 10um"),
    Case("objective list"),
    Case("simulate steel --count 1 --size {width}x{height} -o out", "wide"),
    Case("demo -o out"),
    Case(f"phases train {STEEL} --labels {STEEL_MASKS} --method hybrid -o out.nital", "wide", FOREST_TRAINING),
    Case(f"phases train {STEEL} --points {POINTS} --method glcm -o out.nital", "many"),
    Case(f"phases train {STEEL} --method threshold -o out.nital", "wide"),
    Case(f"phases train {STEEL} --labels {STEEL_MASKS} --method finetune --steps 10 -o out.nital", "wide"),
    Case(f"phases study {STEEL} --points {POINTS} -o out", "wide"),
    Case(f"phases run {STEEL} --model hybrid.nital {RUN}", "wide", FOREST_RUN),
    Case(f"phases run {STEEL} --model glcm.nital {RUN}", "wide", FOREST_RUN),
    Case(f"phases run {STEEL} --model threshold.nital {RUN}", "wide", OTSU_RUN),
    Case(f"phases run {STEEL} --model finetune.nital {RUN}", "wide", FOREST_RUN),
    Case(
        f"phases run air-cooled-{{s}} --model ferrite-pearlite {RUN}",
        "field",
        "time_directory(add_file_output(predict_forest_phases), 'air-cooled-{s}')",
    ),
    Case(f"grains run {ALLOY} {RUN}", "wide", WATERSHED_RUN),
    Case(f"grains run {ALLOY} {RUN}", "fine", WATERSHED_RUN),
    Case(f"grains run {ALLOY} --method threshold {RUN}", "fine", WATERSHED_RUN),
    Case(f"grains train {ALLOY} --labels {ALLOY_MASKS} --steps 10 -o out.nital", "wide"),
    Case(f"grade train {ALLOY} --points {CLICKS} -o out.nital", "wide"),
    Case(f"grade run {ALLOY} --model grade.nital {RUN}", "wide", WATERSHED_RUN),
    Case(f"grade study {ALLOY} --points {CLICKS} -o out", "wide"),
    Case("grade scale grade.nital"),
    Case(f"measure phases {STEEL_MASKS} {RUN}", "wide"),
    Case(f"measure grains {ALLOY_MASKS} {RUN}", "fine", REGIONPROPS),
    Case(f"run {STEEL} --recipe recipe.toml -o out", "many", OTSU_RUN),
    *(Case(f"{kind} run {kind}-{{s}} --pixel-size 1 -o out", "field", PARTICLE_PEERS.get(kind)) for kind in SIMULATORS),
    *(Case(f"{kind} train {kind}-{{s}} --labels {kind}-{{s}}-labels -o out.nital", "field") for kind in TRAINABLE),
    Case("hardness run hardness-{s} --test HV1 --pixel-size 0.5 -o out", "field"),
    Case("particles run porosity-{s} --pixel-size 1 -o out", "field"),
    Case("particles train porosity-{s} --labels particles-{s}-labels -o out.nital", "field"),
    Case("dimensions run weld-{s} --drawings drawings.json --pixel-size 1 -o out", "field"),
    Case("weld run weld-{s} --joint bead --points weld-{s}.csv --pixel-size 1 -o out", "field"),
    Case("weld train weld-{s} --points weld-{s}.csv -o out.nital", "field"),
    Case("counts run air-cooled-{s} --phase-model ferrite-pearlite --pixel-size 1 -o out", "field"),
    Case("stitch tiles-{s} --pixel-size 0.5 -o out.ome.tif", "field"),
    Case("focus-stack series-{s} --pixel-size 0.5 -o out.ome.tif", "field"),
    Case(f"rois {ALLOY_MASKS} -o out", "fine"),
    Case("lab --name Lab"),
    Case("certificate run-{s} -o out.pdf", "many"),
    Case("verify run-{s}.pdf run-{s}", "many"),
    Case("register"),
    Case("compare run-{s} run-{s} -o out", "many"),
    Case("validate -o out.pdf"),
]

FUNCTIONS = [
    Case(f"read_micrograph('{ONE_STEEL}')", "wide", f"time_best(lambda: io.imread('{ONE_STEEL}'))"),
    Case(f"read_labels('{ONE_MASK}')", "fine", f"time_best(lambda: io.imread('{ONE_MASK}'))"),
    Case(
        "write_labels('out.tif', grains)",
        "fine",
        "time_best(lambda: tifffile.imwrite('out.tif', grains, compression='zlib'))",
    ),
    Case("simulate_steel(({height}, {width}))", "wide"),
    Case("simulate_aluminium(({height}, {width}))", "wide"),
    Case("simulate_grains(({height}, {width}))", "wide"),
    Case("write_simulated('aluminium', 'out', {count}, (512, 512))", "many"),
    Case(f"texture_maps('{ONE_STEEL}')", "wide", f"time_glcm(io.imread('{ONE_STEEL}'), {{width}} * {{height}})"),
    Case(
        f"texture_at_points('{ONE_STEEL}', range({{height}}), range({{height}}))",
        "wide",
        f"time_glcm(io.imread('{ONE_STEEL}'), {{height}})",
    ),
    Case(f"train_phases('{STEEL}', '{POINTS}', method='hybrid')", "many", FOREST_TRAINING),
    Case(f"study_phases('{STEEL}', '{POINTS}', 'out')", "many"),
    Case(
        f"segment_phases('{ONE_STEEL}', PhaseModel.load('hybrid.nital'))",
        "wide",
        f"time_directory(predict_forest_phases, '{STEEL}')",
    ),
    Case(f"run_phases('{STEEL}', 'hybrid.nital', 'out')", "many", FOREST_RUN),
    Case(f"find_grains('{ONE_ALLOY}')", "wide", f"time_directory(segment_watershed_grains, '{ALLOY}')"),
    Case(f"run_grains('{ALLOY}', 'out', pixel_size_um=0.5)", "many", WATERSHED_RUN),
    Case(f"train_grains('{ALLOY}', '{ALLOY_MASKS}', steps=10)", "many"),
    Case(f"train_grade('{ALLOY}', '{CLICKS}')", "many"),
    Case(f"run_grade('{ALLOY}', 'grade.nital', 'out')", "many", WATERSHED_RUN),
    Case(f"study_grade('{ALLOY}', '{CLICKS}', 'out')", "many"),
    Case(f"measure_phases('{STEEL_MASKS}', 'out')", "many"),
    Case(f"measure_grains('{ALLOY_MASKS}', pixel_size_um=0.5)", "many", REGIONPROPS),
    Case(f"run_recipe('recipe.toml', '{STEEL}')", "wide", f"time_directory(threshold_otsu_phases, '{STEEL}')"),
    *(Case(f"run_{kind}('{kind}-{{s}}', pixel_size_um=1)", "field") for kind in SIMULATORS),
    *(Case(f"{name}(({{height}}, {{width}}))", "field") for name in SIMULATORS.values()),
    *(Case(f"train_{kind}('{kind}-{{s}}', labels='{kind}-{{s}}-labels')", "field") for kind in TRAINABLE),
    Case("run_hardness('hardness-{s}', test='HV1', pixel_size_um=0.5)", "field"),
    Case("run_particles('porosity-{s}', pixel_size_um=1)", "field"),
    Case("train_particles('porosity-{s}', labels='particles-{s}-labels')", "field"),
    Case("run_dimensions('weld-{s}', drawings='drawings.json', pixel_size_um=1)", "field"),
    Case("run_weld('weld-{s}', joint='bead', points='weld-{s}.csv', pixel_size_um=1)", "field"),
    Case("train_weld('weld-{s}', 'weld-{s}.csv')", "field"),
    Case("run_counts('air-cooled-{s}', phase_model='ferrite-pearlite', pixel_size_um=1)", "field"),
    Case("stitch_tiles('tiles-{s}', 'out.ome.tif', pixel_size_um=0.5)", "field"),
    Case("stack_focus('series-{s}', 'out.ome.tif', pixel_size_um=0.5)", "field"),
    Case("write_rois('out.zip', grains)", "fine"),
    Case("write_certificate('run-{s}', 'out.pdf')", "many"),
    Case("verify_certificate('run-{s}.pdf', 'run-{s}')", "many"),
    Case("list_certificates()"),
    Case("compare_runs(['run-{s}', 'run-{s}'], 'out')", "many"),
    Case("validate_software('out.pdf')"),
    Case("PhaseModel.load('hybrid.nital').save('out.nital')"),
    Case("GradeModel.load('grade.nital').save('out.nital')"),
    Case("LearnedFinder.load('grains.nital').save('out.nital')"),
    Case("Recipe.load('recipe.toml').save('out.toml')"),
    Case("RunResult.load('run-{s}')", "many"),
]
