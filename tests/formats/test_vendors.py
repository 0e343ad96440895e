from pathlib import Path

import pytest

from jaccal import Settings
from jaccal.codebook.codebook import FileOptions
from jaccal.formats.files import read_table
from jaccal.pipeline import direct
from support import read, write

EVERYONE = {"blank_respondents": "fill"}


def run(header, rows, **options):
    """Return the summary, the kind of each question, and the output's rows."""
    summary = direct.fill(
        write("in.csv", header + "".join(f"{row}\n" for row in rows)),
        Path("out.csv"),
        Settings(**options),
    )
    output = Path("out.csv").read_text()
    assert output.startswith(header)
    assert summary.rows == len(rows)
    return (
        summary,
        {q.name: q.kind for q in summary.questions},
        output.removeprefix(header).splitlines(),
    )


IMPORT_IDS = {
    "current": ",".join(['"{""ImportId"":""x""}"'] * 10) + "\n",
    "older": ",".join(["{'ImportId': 'x'}"] * 10) + "\n",
    "legacy": "",
}


@pytest.mark.parametrize("version", IMPORT_IDS)
def test_qualtrics(version):
    header = (
        "StartDate,EndDate,Progress,ResponseId,Q1,Q2,Q2_4_TEXT,Q3_1,Q3_2,Finished\n"
        'Startdatum,Enddatum,Fortschritt,Antwort-ID,"Wie\ngeht es?",Was?,Anderes,Wo?,Wo?,Fertig\n'
    ) + IMPORT_IDS[version]
    rows = [
        '2026-01-01,2026-01-01,100,R_1,gut,"1,3",x,1,,1',
        "2026-01-01,2026-01-01,100,R_2,schlecht,2,,,1,1",
        "2026-01-01,,,R_3,gut,,,,,",
    ]
    summary, kinds, output = run(header, rows)
    assert kinds == {"Q1": "nominal", "Q2": "multi", "Q3": "multi"}
    assert summary.questions[0].wording == "Wie\ngeht es?"
    assert output == [*rows[:2], '2026-01-01,,,R_3,gut,"1,3",,1,,']
    assert set(read("out.flags.csv")["id"]) == {"R_3"}


def test_qualtrics_with_numbered_columns():
    _, kinds, _ = run(
        "V1,V2,V8,Q1\nResponseID,ResponseSet,StartDate,How?\n",
        ["R_1,Default,x,a", "R_2,Default,x,"],
    )
    assert kinds == {"Q1": "nominal"}


def test_surveymonkey():
    header = (
        "Respondent ID,Collector ID,Fan?,Which films?,,,Rate them,,Why?\n"
        ",,Response,One,No,Other (please specify),One,Two,Open-Ended Response\n"
    )
    rows = ["1,9,Yes,One,No,,Good,Bad,Because", "2,9,No,,No,Mine,Bad,Good,", "3,9,Yes,,,,Good,,"]
    _, kinds, output = run(header, rows)
    assert kinds == {
        "Fan?": "nominal",
        "Which films?": "multi",
        "Rate them - One": "nominal",
        "Rate them - Two": "nominal",
    }
    assert output[2] == "3,9,Yes,One,No,,Good,Bad,"


@pytest.mark.parametrize("joiner", [", ", ";"])
def test_google_forms(joiner):
    mixes = [
        ["Tea"],
        ["Milk, warm"],
        ["Tea", "Milk, warm"],
        ["Tea", "Juice"],
        ["Milk, warm", "Juice"],
    ]
    rows = [f'1/2/2026 10:00:0{i},Yes,"{joiner.join(mix)}"' for i, mix in enumerate(mixes)]
    summary, kinds, _ = run("Timestamp,Are you thirsty?,What do you drink?\n", rows)
    assert kinds == {"Are you thirsty?": "nominal", "What do you drink?": "multi"}
    assert "Google Forms" in " ".join(summary.notes)
    _, survey = direct.read(Path("in.csv"), Settings())
    assert survey.codebook.questions["What do you drink?"].levels == ("Juice", "Milk, warm", "Tea")


def test_redcap_with_repeating_forms():
    header = (
        "record_id,redcap_repeat_instrument,redcap_repeat_instance,"
        "sex,pet___1,pet___2,intake_complete,pain,mood,visit_complete\n"
    )
    rows = ["1,,,f,1,0,2,,,", "1,visit,1,,,,,3,ok,2", "1,visit,2,,,,,,ok,2", "2,,,,0,0,0,,,"]
    assert run(header, rows)[2][-1] == rows[-1]  # Zeros in its boxes are no answer.
    _, kinds, output = run(header, rows, **EVERYONE)
    assert kinds == {"sex": "nominal", "pet": "multi", "pain": "nominal", "mood": "nominal"}
    assert output == [*rows[:2], "1,visit,2,,,,,3,ok,2", "2,,,f,0,0,0,,,"]
    assert read("out.flags.csv")["id"].to_list() == ["1|visit|2", "2||"]


@pytest.mark.parametrize("tags", ["", "#date;#loc;#need;;;;\n"])
def test_kobo_counts_a_multi_select_once_and_fills_both_forms(tags):
    header = "start;place;Needs;Needs/food;Needs/water;_status;_uuid\n" + tags
    rows = ["x;camp;food water;1;1;ok;u1", "x;town;water;0;1;ok;u2", "x;camp;;;;;u3"]
    _, kinds, output = run(header, rows)
    assert kinds == {"place": "nominal", "Needs": "multi"}
    assert output[2] == "x;camp;food water;1;1;;u3"


def test_odk_is_keyed_by_key():
    _, kinds, _ = run("SubmissionDate,q,r,KEY,SubmitterID,Status\n", ["x,a,b,k1,5,", "x,,b,k2,5,"])
    assert list(kinds) == ["q", "r"] and read("out.flags.csv")["id"].item() == "k2"


def test_recognition_can_be_switched_off():
    path = write("in.csv", "RespondentID,Fan?\n,Response\n1,Yes\n")
    assert read_table(path).frame.height == 1
    assert read_table(path, FileOptions(vendor="none")).frame.height == 2


def test_qualtrics_embedded_data_is_never_invented():
    ids = ",".join(f'"{{""ImportId"":""{id_}""}}"' for id_ in ("_recordId", "QID7", "arm"))
    rows = ["R_1,yes,treated", "R_2,yes,", "R_3,,treated"]
    summary, kinds, output = run(
        f"ResponseId,Q1,arm\nResponse ID,Well?,arm\n{ids}\n", rows, **EVERYONE
    )
    assert kinds == {"Q1": "nominal", "arm": "nominal"}
    assert output == [*rows[:2], "R_3,yes,treated"]
    assert any("The survey set 'arm' itself" in note for note in summary.notes)
    assert run(f"ResponseId,Q1,arm\nResponse ID,Well?,arm\n{ids}\n", rows)[2] == rows


def test_qualtrics_keeps_real_questions_and_sets_tests_and_previews_aside():
    names = "StartDate,EndDate,Status,Finished,ResponseId,Q_age,what_do_you_drive,Q_URL,Q1_DO_2\n"
    rows = [
        *(f"2026-01-01,,{status},1,R_{status},99+,tank,u,1" for status in (1, 2, "Survey Preview")),
        "2026-01-01,,8,1,R_spam,,,u,1",
        "2026-01-01,,0,1,R_a,20-29,car,u,1",
        "2026-01-01,,16,0,R_b,20-29,,u,1",
    ]
    summary, kinds, output = run(names, rows)
    assert list(kinds) == ["Q_age", "what_do_you_drive"]
    assert output == [*rows[:-1], "2026-01-01,,16,0,R_b,20-29,car,u,1"]
    assert (summary.gaps, summary.break_offs) == (1, 1)
    assert any(note.startswith("4 preview, test or spam") for note in summary.notes)


def test_surveymonkey_in_snake_case():
    names = "respondent_id,collector_id,date_created,first_name,last_name,custom_1,Tea?\n"
    _, kinds, output = run(
        names, ["1,7,x,Ann,Lee,a,yes", "2,7,x,Ann,Lee,a,yes", "3,7,x,,,,"], **EVERYONE
    )
    assert list(kinds) == ["Tea?"] and output[-1] == "3,7,x,,,,yes"


def test_redcaps_label_export():
    names = "Record ID,Event Name,Pets (choice=Cat),Pets (choice=Dog (big)),Weight,Complete?\n"
    rows = [
        "1,Baseline,Checked,Checked,heavy,Complete",
        "1,Visit,,,heavy,Complete",
        "2,Baseline,,,,Incomplete",
    ]
    _, kinds, output = run(names, rows, **EVERYONE)
    assert kinds == {"Pets": "multi", "Weight": "nominal"}
    assert output == [*rows[:2], "2,Baseline,Checked,Checked,heavy,Incomplete"]
    assert read("out.flags.csv")["value"].to_list() == ["Cat; Dog (big)", "heavy"]


@pytest.mark.parametrize(
    ("opening", "yes", "no"),
    [
        ("Response ID,Date submitted,Last page,Start language", "Yes", "No"),
        ("id,submitdate,lastpage,startlanguage", "Y", "N"),
        ("Antwort ID,Datum Abgeschickt,Letzte Seite,Start-Sprache", "Ja", "Nein"),
    ],
)
def test_limesurvey(opening, yes, no):
    rows = [
        f"1,2026-01-01 10:00:00,2,en,old,{yes},{no},",
        f"2,2026-01-01 11:00:00,2,en,,{no},{yes},Plan 9",
        "3,,1,en,old,N/A,N/A,",
        "4,,,en,,N/A,N/A,",
    ]
    summary, kinds, output = run(f"{opening},Age?,OS? [Linux],OS? [BSD],OS? [Other]\n", rows)
    assert kinds == {"Age?": "nominal", "OS?": "multi"}
    assert output == [rows[0], rows[1].replace(",,", ",old,"), *rows[2:]]
    assert summary.break_offs == 2


def test_typeform():
    names = "#,Job?,Radio,None,Other,Tea,None,Start Date (UTC),Submit Date (UTC),Network ID\n"
    rows = [
        "a1,yes,Radio,,,Tea,,2026-01-01,2026-01-01,n1",
        "b2,yes,,None,,,None,2026-01-01,2026-01-01,n1",
        "c3,,,,smoke signals,Tea,,2026-01-01,2026-01-01,",
    ]
    _, kinds, output = run(names, rows)
    assert kinds == {"Job?": "nominal", "Radio to None": "multi", "Tea to None (2)": "multi"}
    assert output == [*rows[:2], rows[2].replace("c3,", "c3,yes")]


@pytest.mark.parametrize(
    "opening", ["ID,Start time,Completion time,Email,Name", "Id,Startzeit,Ende,E-Mail,Nom"]
)
def test_microsoft_forms(opening):
    drinks = ["Tea;", "Tea;Milk;", "Milk;Tea;Beer;", "Beer;Milk;", "Beer;", "Tea;Beer;"] * 3
    drinks += ["Tea;kvass;", "Milk;mead;"] + [""] * 10
    rows = [
        f"{n},1/2/26 10:00:00,1/2/26 10:05:00,anonymous,{'Ann' * (n < 9)},{cell},x"
        for n, cell in enumerate(drinks, 1)
    ]
    summary, kinds, _ = run(f"{opening},Drinks?,Same?\n", rows)
    assert kinds == {"Drinks?": "multi", "Same?": "nominal"} and summary.filled == 10
    assert set(read("out.csv")["Drinks?"][20:]) <= set(drinks[:6])
