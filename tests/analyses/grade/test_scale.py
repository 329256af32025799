import pytest

from nital.analyses.grade.grading.scale import PAPER_SCALE, GradeScale
from nital.errors import NitalError


def test_limits_are_the_papers():
    areas = {100: "A", 70: "A", 69.9: "B", 55: "B", 54.9: "C", 35: "C", 34.9: "D", 20: "D", 19.9: "E", 0: "E"}
    assert {area: PAPER_SCALE.get_band_by_area(area).name for area in areas} == areas
    gloss = {530: "A", 529: "B", 501: "B", 500: "C", 471: "C", 470: "D", 441: "D", 440: "E"}
    assert {reading: PAPER_SCALE.get_band_by_gloss(reading).name for reading in gloss} == gloss
    assert [band.verdict for band in PAPER_SCALE.grades] == ["pass", "pass", "waiver", "fail", "fail"]
    assert [band.name for band in PAPER_SCALE.get_bands_between(34, 56)] == ["B", "C", "D"]


def test_an_edited_scale_is_read_back(tmp_path):
    text = PAPER_SCALE.to_toml().replace("70.0", "80").replace('"E"', '"Ausschuß"')
    (tmp_path / "scale.toml").write_text(text, encoding="utf-8-sig")
    scale = GradeScale.load(tmp_path / "scale.toml")
    assert (scale.get_band_by_area(75).name, scale.get_band_by_area(5).name) == ("B", "Ausschuß")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("70.0", "50", "must fall"),
        ("= 70.0", "= nan", "finite"),
        ('"B"', '"A"', "same name"),
        ('"waiver"', '"maybe"', "verdict"),
        ("from_area_percent = 55.0", "", "needs from_area_percent"),
        ("from_gloss_gu = 500.0", "", "all or none"),
        ('"E"', '"E"\nfrom_area_percent = 0', "can have no limit"),
        ("[[grades]]", "[[", "not a grade scale"),
    ],
)
def test_a_faulty_scale_is_refused(tmp_path, old, new, message):
    (tmp_path / "scale.toml").write_text(PAPER_SCALE.to_toml().replace(old, new), encoding="utf-8")
    with pytest.raises(NitalError, match=message):
        GradeScale.load(tmp_path / "scale.toml")
