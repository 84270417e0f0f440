import pytest

from birdseg_transforms import BirdsegError
from birdseg_transforms.indexing.deployment_file import read_deployments

EXPECTED = [
    {"deployment": "nörth", "site": "Fen, upper", "timezone": "Europe/Paris", "latitude": 48.125, "longitude": -2.5},
    {"deployment": "007", "site": None, "timezone": "UTC+05:30", "latitude": None, "longitude": None},
]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    return read_deployments(tmp_path / "list.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'deployment,site,timezone,latitude,longitude\nnörth,"Fen, upper",Europe/Paris,48.125,-2.5\n'
        "007,,UTC+05:30,,\nTotal\n",
        "sep=;\r\nDeployment ID;Site;Time zone;Lat;Long\r\n"
        "nörth;Fen, upper;europe/paris;48,125;-2,5\r\n007;;5,5;;\r\n;;;;",
        "Survey 2026\n\nFolder\tTZ\tLongitude (°)\tLatitude (°)\tLocation\n"
        " nörth \tEurope/Paris\t2.5° W\tN 48.125\tFen, upper\n007\t+0530\tNA\tNA",
        '"","deployment","site","timezone","lat","lon"\n"1","nörth","Fen, upper","Europe/Paris",48.125,-2.5\n'
        '"2","007",NA,"+05:30",NA,NA\n',
    ],
)
def test_as_people_save_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == EXPECTED


def test_a_site_may_name_the_deployment_and_other_columns_are_kept(tmp_path):
    (entry,) = read(tmp_path, "Site,Habitat,Card\nfen,reed,007\n")
    assert [entry[name] for name in ("deployment", "site", "Habitat", "Card")] == ["fen", "fen", "reed", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header names a column 'deployment'"),
        ("deployment,timezone\na,Mars/Olympus", "line 2: 'Mars/Olympus' is not a time zone"),
        ("deployment,lat,lon\na,139.5,35.5", "line 2: the latitude is '139.5'"),
        ("deployment,lat\na,48°7'30N", "not decimal degrees"),
        ("deployment,site\na,x\nA/,y", "line 3: the deployment 'A/' is listed twice"),
        ("deployment,site\n,x", "line 2: there is no deployment"),
        ("deployment,site\na,Fen, upper", "more cells than the header"),
        ("deployment,note,Note\na,b,c", "two columns are called 'Note'"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, message):
    with pytest.raises(BirdsegError, match=message):
        read(tmp_path, text)
