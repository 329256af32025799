import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nital.errors import NitalError
from nital.io.discovery import ImageRef
from nital.io.tables.annotations import check_inside, read_class_names, read_gloss, read_points, read_specimens
from nital.io.tables.delimited import read_table, write_csv

REFS = [ImageRef(Path("/lab") / name, name) for name in ("A/1.png", "B/1.png", "B/Öl.jpg")]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    path = tmp_path_factory.mktemp("tables") / "t.csv"
    return save


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["", "\ufeff", "sep={}\n", "Points, March{0}{0}\n\n"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([str, str.upper]),
)
def test_points_as_any_spreadsheet_saves_them(saved, separator, start, newline, case):
    x = "10.5" if separator == "," else "10,5"
    rows = [["phase", "image", "x", "y"], ["Ferrit ä", "A\\1.png", x, "2"], [""] * 4, ["ferrit Ä", "öl.jpg", "3", "4"]]
    text = start.format(separator) + case("\n".join(map(separator.join, rows)))
    points = read_points(saved(text.replace("\n", newline)), REFS)
    assert [(point.image, point.x, point.y) for point in points] == [("A/1.png", 10, 2), ("B/Öl.jpg", 3, 4)]
    assert {point.label for point in points} == {case("Ferrit ä")}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9.png,1,1,a", "not among the images"),
        ("C/1.png,1,1,a", "not among the images"),
        ("1.png,1,1,a", "fits several images"),
        ("A/1.png,one,1,a", "expected a number for x"),
        ("A/1.png,nan,1,a", "expected a number for x"),
        ('A/1.png,"1,234",1,a', "thousands separator"),
        ("A/1.png,1,1,a\0", "control character"),
        ("A/1.png,1,1,", "phase is empty"),
        ("A/1.png,1,5,1,5,a", "expected 4 cells, found 6"),
        ('A/1.png,1,1,"a', "quotation marks"),
        ("A/1.png,1,10,a", "outside A/1.png"),
    ],
)
def test_errors_name_the_file_and_row(saved, row, cause):
    with pytest.raises(NitalError, match=rf"t\.csv, row 4: .*{cause}"):
        check_inside(read_points(saved(f"image,x,y,phase\nA/1.png,0,0,a\n\n{row}\n"), REFS), (10, 20))


def test_other_encodings_and_missing_columns_get_a_fix(saved):
    with pytest.raises(NitalError, match=r"row 2.*CSV UTF-8"):
        read_gloss(saved("image,gloss\nÖl.jpg,3".encode("cp1252")), REFS)
    with pytest.raises(NitalError, match="Add or rename the column gloss"):
        read_gloss(saved("image;shine\nA/1.png;3"), REFS)


def test_gloss_specimens_and_classes(saved):
    assert read_gloss(saved("Image;Gloss (GU)\nA/1;85,125\nB/1.png;1.020,5\nÖl;7,5"), REFS) == {
        "A/1.png": 85.125,
        "B/1.png": 1020.5,
        "B/Öl.jpg": 7.5,
    }
    assert read_specimens(saved("image,specimen\nA/1.png,007"), REFS) == {"A/1.png": "007"}
    with pytest.raises(NitalError, match=r"row 3.*Keep one"):
        read_gloss(saved("image,gloss\nA/1.png,1\nA/1.png,2"), REFS)
    assert read_class_names(saved("\ufeffFerrit\r\n\r\n珠光体 \r\n")) == ["Ferrit", "珠光体"]
    with pytest.raises(NitalError, match="listed twice"):
        read_class_names(saved("a\nA"))


@given(st.lists(st.text("'=+-@\",; aü#\n", min_size=1).filter(lambda text: text == text.strip()), min_size=1))
def test_written_text_reads_back_and_is_no_formula(saved, names):
    write_csv(path := saved(""), ["name", "value"], [(name, -1.5) for name in names])
    table = read_table(path, ["name", "value"])
    assert table.columns["name"] == names
    assert set(table.parse_numbers("value")) == {-1.5}
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(row[0].startswith(("=", "+", "-", "@")) for row in csv.reader(file))


@given(st.text('A/1.png,;"\n\0e-²') | st.text())
def test_any_text_reads_or_is_refused(saved, text):
    try:
        assert read_gloss(saved(f"image,gloss\nA/1.png,{text}"), REFS)["A/1.png"] >= 0
    except NitalError as error:
        assert "t.csv, row" in str(error)


@pytest.mark.parametrize("unit", ["(µm)", "[um]", "(mm)", "(%)"])
def test_points_in_other_units_than_pixels_are_refused(saved, unit):
    refs = [ImageRef(Path("a.png"), "a.png")]
    assert read_points(saved("image,X (px),Y [pixels],phase\na.png,3,4,f\n"), refs)[0].x == 3
    with pytest.raises(NitalError, match="expects pixels"):
        read_points(saved(f"image,X {unit},Y {unit},phase\na.png,3,4,f\n"), refs)


def test_specimen_names_are_plain_text(saved):
    refs = [ImageRef(Path("a.png"), "a.png")]
    assert read_specimens(saved("image,specimen\na.png,Heat\xa012\n"), refs) == {"a.png": "Heat 12"}
    with pytest.raises(NitalError, match="control character"):
        read_specimens(saved("image,specimen\na.png,Heat\x1b12\n"), refs)


def test_the_image_size_rules_out_a_thousands_separator(tmp_path, saved):
    Image.new("L", (2000, 50)).save(tmp_path / "a.png")
    refs = [ImageRef(tmp_path / "a.png", "a.png")]
    points = read_points(saved("image\tx\ty\tphase\na.png\t20.500\t7\tf\na.png\t1.500\t8\tf\n"), refs)
    assert [point.x for point in points] == [20, 1]
    with pytest.raises(NitalError, match="thousands separator"):
        read_points(saved("image\tx\ty\tphase\na.png\t1.500\t7\tf\n"), refs)
