"""The live figures of the trained analyses and of grains, against the command line and against their own runs."""

import csv
import io
import shutil
import threading

import cv2
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from nital import limits
from nital.cli.main import app
from nital.errors import NitalError
from nital.io.labels import pair_labels, read_labels
from nital.io.reading import read_micrograph
from nital.io.writing import write_picture
from nital.progress import report_progress
from nital.project import images, phase_view, trainers
from nital.project.records import Edit, Scale
from nital.project.scales import measure_scale_bar
from nital.project.upload import add_file
from nital.report.palette import BAD
from nital.results.schema import RunResult
from nital.segmentation.structure.finder import LearnedFinder
from nital.simulate.steel import STEEL_CLASSES, simulate_steel

BOX = Edit(kind="exclusion", points=[(0, 0), (39, 0), (39, 29), (0, 29)])
FIRST_PHASE = "Phase 1 fraction_percent"


@pytest.fixture(autouse=True)
def train_only_when_waited_for(monkeypatch):
    monkeypatch.setattr(trainers, "TRAINING_DELAY_S", 600)


def get_first_key(service):
    return next(iter(service.project.snapshot.images))


def read_points(service, path):
    keys = {entry.ref.id: key for key, entry in service.project.snapshot.images.items()}
    with path.open(encoding="utf-8") as file:
        return [(keys[image], (int(x), int(y)), label) for image, x, y, label in list(csv.reader(file))[1:]]


def label_steel(service, simulated):
    service.update_settings(lambda settings: settings.with_class(None, STEEL_CLASSES[2]))
    for key, point, phase in read_points(service, simulated / "steel/points.csv")[::6]:
        service.add_edit(key, Edit(kind="label", points=[point], radius_px=1, phase=STEEL_CLASSES.index(phase) + 1))


def click_grains(service, simulated):
    rows = read_points(service, simulated / "aluminium/points.csv")
    for key in service.project.snapshot.images:
        for kind in "good", "bad":
            for _, point, _ in [row for row in rows if (row[0], row[2]) == (key, kind)][:3]:
                service.add_edit(key, Edit(kind=kind, points=[point]))


def wait_for_result(task):
    assert task.end_event.wait(300)
    assert task.error is None
    return RunResult.load(task.result[0])


def get_view_values(view):
    return {row.key: row.value for row in view.rows}


def get_values(field):
    return {key: estimate.value for key, estimate in field.estimates.items() if estimate.value is not None}


def run_on_command_line(service, view, monkeypatch):
    """Train with the command that the page shows, and run that model."""
    monkeypatch.chdir(service.project.directory)
    train = view.command[1:]
    reading = [
        word for name in ("--pixel-size", "--mask") if name in train for word in (name, train[train.index(name) + 1])
    ]
    for command in train, [train[0], "run", ".", "--model", train[-1], *reading, "-o", "../out"]:
        outcome = CliRunner().invoke(app, command)
        assert outcome.exit_code == 0, outcome.output
    return RunResult.load("../out")


def test_phases_go_from_a_preview_to_the_command_lines_numbers(steel, simulated, monkeypatch):
    key = get_first_key(steel)
    assert steel.get_view("phases", key).source == "none"
    label_steel(steel, simulated)
    steel.add_edit(key, BOX)
    steel.set_scale(key, measure_scale_bar("50 µm", (10, 10), (70, 90)), "default")
    preview = steel.get_view("phases", key, uncertainty=True)
    model = steel.trainers["phases"].wait_for_model()
    final = steel.get_view("phases", key)
    assert (preview.source, final.source) == ("preview", "final")
    assert get_view_values(preview)[FIRST_PHASE] == pytest.approx(get_view_values(final)[FIRST_PHASE], abs=15)
    steel.files.export()
    for result in run_on_command_line(steel, final, monkeypatch), wait_for_result(steel.run_analyses(["phases"])):
        assert get_values(result.images[0]) == get_view_values(final)
        assert result.images[0].pixel_size_um == 0.5
        assert result.images[0].excluded_percent == pytest.approx(100 * 40 * 30 / (161 * 203))
    assert type(model).load("phases.nital").scores.mean_iou == final.score.figures["Mean IoU"]
    assert steel.phase_viewer.rater.task.end_event.wait(120)
    assert steel.phase_viewer.uncertain_percent.keys() == steel.project.snapshot.images.keys()

    steel.clear_edits(key, "phases", ["label"])
    after = steel.get_view("phases", key)
    assert (after.source, after.score.is_current) == ("preview", False)


def test_painting_is_answered_while_training_is_blocked(steel, monkeypatch):
    started, pause = threading.Event(), threading.Event()

    def train_forever(*_):
        started.set()
        while not pause.wait(0.01):
            report_progress("Training", 0, 1)

    monkeypatch.setattr(trainers, "fit_phase_model", train_forever)
    for phase in 1, 2:
        steel.add_edit(get_first_key(steel), Edit(kind="label", points=[(50 * phase, 80)], radius_px=4, phase=phase))
    task = steel.trainers["phases"].start_training(0)
    assert started.wait(60)
    assert steel.get_view("phases", get_first_key(steel)).source == "preview"
    run = steel.run_analyses(["phases"])
    run.cancel()
    steel.add_edit(get_first_key(steel), Edit(kind="label", points=[(9, 9)], phase=1))
    assert task.end_event.wait(60)
    assert run.end_event.wait(60)
    assert (task.state, run.state) == ("cancelled", "cancelled")
    assert not list(steel.project.data_directory.glob("results/*"))


@pytest.mark.parametrize("other_scale", [None, Scale(pixel_size_um=0.6)])
def test_one_labelled_image_may_have_its_own_scale(steel, aluminium, simulated, other_scale):
    label_steel(steel, simulated)
    click_grains(aluminium, simulated)
    aluminium.patch_settings({"grade_classifier": "lr-l2"})
    for service, kind in (steel, "phases"), (aluminium, "grade"):
        first, second = service.project.snapshot.images
        service.set_scale(first, Scale(pixel_size_um=0.5))
        service.set_scale(second, other_scale)
        assert service.trainers[kind].wait_for_model().pixel_size_um == 0.5
        view = service.get_view(kind, second)
        assert (view.source, view.command) == ("final", None)


@pytest.fixture
def bands(tmp_path, open_service):
    """Greys 40, 120 and 200 over 10, 30 and 60% of the area, in a fine pattern so that the light looks even."""
    row = np.tile(np.repeat(np.uint8([40, 120, 200]), [2, 6, 12]), 10)
    write_picture(tmp_path / "bands/field.png", np.tile(row, (100, 1)))
    service = open_service(tmp_path / "bands")
    service.patch_settings({"phase_method": "threshold", "grey_limits": [80]})
    return service


def test_the_grey_limit_sets_the_fractions_and_corrections_reach_the_report(bands):
    key = get_first_key(bands)
    assert get_view_values(bands.get_view("phases", key))[FIRST_PHASE] == pytest.approx(10)
    bands.patch_settings({"grey_limits": [160]})
    bands.add_edit(key, Edit(kind="correction", points=[(15, 0), (15, 99)], phase=1))
    assert get_view_values(bands.get_view("phases", key))[FIRST_PHASE] == pytest.approx(40.5)
    (field,) = wait_for_result(task := bands.run_analyses(["phases"])).images
    assert field.fractions_percent["Phase 1"] == pytest.approx(40.5)
    assert field.corrections == ["Paint as Phase 1 (1), near (15, 49)."]
    assert field.corrections[0] in (task.result[0] / "report.html").read_text("utf-8")


def test_a_saved_recipe_runs_in_another_project_and_nothing_is_overwritten(bands, tmp_path, open_service):
    assert bands.save_recipe("Poren v1.2", ["phases"], pixel_size_um=2).end_event.wait(120)
    with pytest.raises(NitalError, match="already"):
        bands.save_recipe("Poren v1.2", ["phases"])
    other = open_service(tmp_path / "operator")
    image = (bands.project.directory / "field.png").read_bytes()
    for content in image, image, b"another file":
        add_file(other.project, "field.png", io.BytesIO(content))
    add_file(other.project, "Poren v1.2.toml", io.BytesIO((bands.recipes_directory / "Poren v1.2.toml").read_bytes()))
    with pytest.raises(NitalError, match=r"needs Poren v1\.2\.nital"):
        other.run_recipe("Poren v1.2")
    shutil.copy(bands.recipes_directory / "Poren v1.2.nital", other.recipes_directory)
    other.refresh()
    other.set_scale(get_first_key(other), Scale(pixel_size_um=7), "default")
    other.set_scale(get_first_key(other), None)
    result = wait_for_result(other.run_recipe("Poren v1.2"))
    assert [(field.fractions_percent["Phase 1"], field.pixel_size_um) for field in result.images] == [
        (pytest.approx(10), 2)
    ]
    assert [failure.image for failure in result.failed] == ["field-2.png"]


def test_a_large_image_is_analysed_live_around_the_viewers_centre(bands, monkeypatch):
    monkeypatch.setattr(images, "_LIVE_WINDOW_PX", 80)
    monkeypatch.setattr(phase_view, "_MAX_LIVE_PIXELS", 1000)
    bands.add_edit(get_first_key(bands), Edit(kind="correction", points=[(95, 0), (95, 99)], phase=1))
    for source in "preview", "final":
        view = bands.get_view("phases", get_first_key(bands), (120, 0))
        assert (view.source, view.window) == (source, (80, 0, 80, 80))
        assert get_view_values(view)[FIRST_PHASE] == pytest.approx(10 + 100 / 80)
        bands.trainers["phases"].wait_for_model()


def test_a_mosaic_takes_exclusions_and_corrections_in_its_run(simulated, tmp_path, open_service, monkeypatch):
    (directory := tmp_path / "mosaic").mkdir()
    pixels = read_micrograph(simulated / "aluminium/images/aluminium-001.png").pixels
    tifffile.imwrite(directory / "mosaic.tif", pixels, tile=(64, 64))
    monkeypatch.setattr(limits, "MOSAIC_PIXELS", 1000)
    assert not isinstance(read_micrograph(directory / "mosaic.tif").pixels, np.ndarray)
    service = open_service(directory)
    key = get_first_key(service)
    service.patch_settings({"phase_method": "threshold", "grey_limits": [255]})
    for edit in BOX, Edit(kind="correction", points=[(0, 99), (399, 99)], phase=2):
        service.add_edit(key, edit)
    service.add_edit(key, Edit(kind="split", points=[(0, 150), (399, 150)]))
    wait_for_result(task := service.run_analyses(["phases", "grains"]))
    phases, grains = (RunResult.load(directory).images[0] for directory in task.result)
    assert phases.fractions_percent["Phase 2"] == pytest.approx(100 * 400 / (400 * 300 - 40 * 30))
    assert grains.grain_count == get_view_values(service.get_view("grains", key))["grain_count"]


def test_grain_corrections_change_g_survive_a_restart_and_become_training_labels(aluminium, open_service):
    key, directory = get_first_key(aluminium), aluminium.project.directory
    aluminium.set_scale(key, Scale(pixel_size_um=1), "default")
    before = get_view_values(aluminium.get_view("grains", key))
    aluminium.add_edit(key, Edit(kind="split", points=[(0, 150), (399, 150)]))
    split = get_view_values(aluminium.get_view("grains", key))
    assert split["grain_count"] > before["grain_count"]
    assert split["g_planimetric"] > before["g_planimetric"]
    aluminium.add_edit(key, Edit(kind="merge", points=[(x, 40) for x in range(0, 400, 2)]))
    merged = get_view_values(aluminium.get_view("grains", key))
    assert merged["grain_count"] < split["grain_count"]
    with pytest.raises(NitalError, match="changes nothing"):
        aluminium.add_edit(key, Edit(kind="merge", points=[(0, 40), (398, 40)]))
    aluminium.close()

    reopened = open_service(directory)
    field = wait_for_result(reopened.run_analyses(["grains"])).images[0]
    assert get_values(field) == merged
    assert [note.split(",")[0] for note in field.corrections] == ["Split (1)", "Merge (1)"]
    refs = [entry.ref for entry in reopened.project.snapshot.images.values()]
    (path,) = pair_labels(directory / "nital/grains/labels", refs).values()
    assert read_labels(path).max() == merged["grain_count"]


def test_the_grade_goes_from_a_preview_to_the_command_lines_model(aluminium, simulated, monkeypatch):
    key = get_first_key(aluminium)
    assert not aluminium.get_view("grade", key).rows
    click_grains(aluminium, simulated)
    preview = aluminium.get_view("grade", key)
    assert (preview.source, len(preview.hints)) == ("preview", 5)

    count = len(aluminium.project.get_image(key).edits)
    for kind, added in ("good", 1), ("bad", 1), ("bad", 0):
        aluminium.add_edit(key, Edit(kind=kind, points=preview.hints[:1]))
        assert len(aluminium.project.get_image(key).edits) == count + added

    aluminium.trainers["grade"].wait_for_model()
    final = aluminium.get_view("grade", key)
    assert final.source == "final"
    assert get_values(wait_for_result(aluminium.run_analyses(["grade"])).images[0]) == get_view_values(final)
    run_on_command_line(aluminium, final, monkeypatch)
    with open("../out/grains.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        expected = [float(row["good_probability"]) for row in csv.DictReader(file) if row["image"].endswith("1.png")]
    columns = {column["key"]: column["values"] for column in aluminium.get_objects("grade", key)["columns"]}
    assert columns["good_probability"] == pytest.approx(expected, abs=1e-3)


def test_grade_labels_belong_to_the_grains_shown(aluminium, simulated):
    key = get_first_key(aluminium)
    aluminium.patch_settings({"grade_classifier": "lr-l2"})
    click_grains(aluminium, simulated)
    aluminium.clear_edits(key, "grade", ["good", "bad"])
    labels = aluminium.labeller.get_grains(
        aluminium.project.snapshot, aluminium.project.get_image(key)
    ).segmentation.labels
    is_largest = labels == np.bincount(labels.ravel()).argmax()
    _, radius, _, (x, y) = cv2.minMaxLoc(
        cv2.distanceTransform(np.pad(is_largest, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    )
    left, right = (x - int(radius) // 2, y), (x + int(radius) // 2, y)

    def check_counts(expected):
        model = aluminium.trainers["grade"].wait_for_model()
        view = aluminium.get_view("grade", key)
        assert view.example_counts[key] == expected
        assert len(view.examples) == sum(expected)
        record = model.grader.record
        assert (record.good_clicks, record.bad_clicks) == tuple(np.sum(list(view.example_counts.values()), 0))
        assert not any("points.csv" in note for note in view.notes)
        return view

    aluminium.add_edit(key, Edit(kind="split", points=[(x, y - 4), (x, y + 4)]))
    for kind, point in ("good", left), ("bad", right):
        aluminium.add_edit(key, Edit(kind=kind, points=[point]))
    check_counts((1, 1))
    aluminium.add_edit(key, Edit(kind="merge", points=[left, right]))
    overlay = cv2.imdecode(np.frombuffer(check_counts((0, 1)).overlay, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert overlay[left[::-1]].tolist() == pytest.approx(BAD, abs=3)
    aluminium.add_edit(
        key, Edit(kind="exclusion", points=[(x, y - 3), (right[0] + 2, y - 3), (right[0] + 2, y + 3), (x, y + 3)])
    )
    check_counts((1, 0))


def test_an_images_grains_are_found_once_until_its_pixels_change(aluminium, simulated, monkeypatch):
    calls, label = [], LearnedFinder.label
    monkeypatch.setattr(LearnedFinder, "label", lambda *arguments: calls.append(arguments[1].id) or label(*arguments))
    aluminium.patch_settings({"grade_classifier": "lr-l2"})
    click_grains(aluminium, simulated)
    whole = wait_for_result(aluminium.run_analyses(["grains", "grade"])).images[0]
    assert sorted(calls) == ["aluminium-001.png", "aluminium-002.png"]

    half_image = Edit(kind="exclusion", points=[(0, 0), (199, 0), (199, 299), (0, 299)])
    aluminium.add_edit(get_first_key(aluminium), half_image)
    half = wait_for_result(aluminium.run_analyses(["grains"])).images[0]
    assert calls[2:] == ["aluminium-001.png"]
    assert half.grain_count < whole.grain_count


def test_a_limit_follows_its_renamed_phase_and_is_never_dropped_silently(bands):
    def get_specimen():
        bands.trainers["phases"].wait_for_model()
        bands.get_view("phases", get_first_key(bands))
        return bands.get_specimens("phases")[0]

    bands.patch_settings({"limits": {"phases": {"Phase 1": {"min": 90}}}})
    bands.update_settings(lambda settings: settings.with_class(1, "pores"))
    assert [(row.name, row.verdict) for row in get_specimen().rows if row.verdict] == [("pores", "fail")]
    for change in (None, "oxide"), (1, None):
        bands.update_settings(lambda settings, change=change: settings.with_class(*change))
    assert get_specimen().verdict == "inconclusive"
    assert (task := bands.run_analyses(["phases"])).end_event.wait(120)
    assert "limit on pores" in task.error


def test_grains_of_one_phase_take_the_projects_phase_model_into_a_recipe(steel, simulated):
    key = get_first_key(steel)
    steel.patch_settings({"options": {"grains": {"phase_model": "project", "phase": "Phase 1"}}})
    assert "Under Phases" in steel.get_missing_input(steel.project.snapshot, "grains")
    label_steel(steel, simulated)
    steel.update_settings(lambda settings: settings.with_class(1, "ferrite"))
    values = get_view_values(steel.get_view("grains", key))
    assert steel.save_recipe("both", ["grains", "phases"]).end_event.wait(120)
    assert sorted(path.name for path in steel.recipes_directory.iterdir()) == ["both.nital", "both.toml"]
    result = wait_for_result(steel.run_recipe("both"))
    assert (result.title, get_values(result.images[0])) == ("Grain size of ferrite", values)


def test_a_correction_of_the_phase_map_reaches_the_grains_of_that_phase(steel):
    key, key_name = get_first_key(steel), "pearlite fraction_percent"
    model = {"phase_model": "ferrite-pearlite", "phase": "ferrite"}
    steel.patch_settings({"options": {"phases": {"model": "ferrite-pearlite"}, "grains": model}})
    write_picture(steel.project.get_image(key).ref.path, simulate_steel((300, 400), 3, "air-cooled").pixels)
    steel.refresh()
    key = get_first_key(steel)
    before = get_view_values(steel.get_view("phases", key))[key_name]
    steel.add_edit(
        key, Edit(kind="paint", analysis="phases", points=[(0, 80), (399, 80)], radius_px=20, value="pearlite")
    )
    phases, grains = (steel.get_view(kind, key) for kind in ("phases", "grains"))
    assert get_view_values(grains)[key_name] == get_view_values(phases)[key_name] > before + 3
    assert "paint" not in [tool.name for tool in grains.tools]
