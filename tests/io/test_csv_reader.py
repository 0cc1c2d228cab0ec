"""Reading CSV files as spreadsheets, programs and people save them."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm

CLEAN = """state,action,next_state,probability,reward
neuf,use,neuf,0.875,1250.5
neuf,use,très usé,0.125,-2.25
très usé,use,très usé,1,0
"""
HEADER = "state,action,next_state,probability,reward\n"


@pytest.fixture
def write_file(tmp_path):
    def write_file(text, encoding="utf-8"):
        # DuckDB would take the directory for a column, and the brackets for a pattern.
        path = tmp_path / "state=other" / "model [1].csv"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


def assert_clean(mdp):
    assert mdp.to_frame().to_numpy().tolist() == [
        ["neuf", "use", "neuf", 0.875, 1250.5],
        ["neuf", "use", "très usé", 0.125, -2.25],
        ["très usé", "use", "très usé", 1, 0],
    ]


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("25\n", "25\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("0.875,1250.5", '"0,875","1250,5"').replace(
        "0.125,-2.25", '"0,125","-2,25"'
    ),
    "semicolons and points": CLEAN.replace(",", ";"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"'),
    "continental thousands": SEMICOLONS.replace("1250,5", "1.250,50 €").replace("-2,25", "\u22122,25 €"),
    "accounting": CLEAN.replace("1250.5", '"$1,250.50"').replace("-2.25", "($2.25)"),
    "percentages": CLEAN.replace("0.875", "87.5%").replace("0.125", "12.5 %"),
    "typed header": CLEAN.replace(HEADER, " State,ACTION,Next-State, Probability ,Reward\n"),
    "craam": CLEAN.replace(HEADER, "idstatefrom,idaction,idstateto,probability,reward\n"),
    "title": 'sep=,\n"Wear, by ""state""",,,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("5\n", "5\n\n,,,,\n  \n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "notes": CLEAN.replace("reward", "reward,notes").replace("-2.25", '-2.25,"two\nlines"'),
    "spaces around quotes": "".join('  "' + line.replace(",", '"  ,\t "') + '" \n' for line in CLEAN.splitlines()),
    "no-break space": CLEAN.replace("très usé", "très\N{NO-BREAK SPACE}usé", 1),
    "invisible characters": CLEAN.replace("neuf", "neuf\0", 1).replace("use,très", "\u200buse,très", 1),
    "full-width letters": CLEAN.replace("use", "\uff55\uff53\uff45", 1),
    "accents encoded two ways": CLEAN.replace("è", "e\u0300", 1),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_read_csv_accepts_format_variant(text, write_file):
    assert_clean(rm.read_csv(write_file(text)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_read_csv_requires_encoding_other_than_utf_8(encoding, write_file):
    with pytest.raises(ValueError, match="encoding="):
        rm.read_csv(write_file(CLEAN, encoding))
    assert_clean(rm.read_csv(write_file(CLEAN, encoding), encoding=encoding))


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [(HEADER + 'a,b,a,1,"1,500"', 1500, 1.5), (HEADER.replace(",", ";") + "a;b;a;1;1.500", 1.5, 1500)],
)
def test_read_csv_requires_decimal_for_ambiguous_number(text, point, comma, write_file):
    with pytest.raises(ValueError, match="line 2 .*reward '1.500'.*decimal="):
        rm.read_csv(write_file(text))
    assert [rm.read_csv(write_file(text), decimal=mark).outcomes.reward[0] for mark in ".,"] == [point, comma]


def test_read_csv_preserves_text_labels(write_file):
    labels = ["007", "7.0", "1e3", "1000", "NA", "null", "true", "#1", "'tis", "2024-01-02", "a b"]
    assert list(rm.read_csv(write_file(HEADER + "".join(f"{s},go,{s},1,0\n" for s in labels))).states) == labels
    assert list(rm.read_csv(write_file(HEADER + "10,1,-2,1,0\n-2,1,10,1,0\n")).states) == [-2, 10]


def test_read_csv_renames_and_ignores_columns(write_file):
    text = CLEAN.replace(HEADER, "From,Decision,To,probability,reward,Done\n")
    names = {"from": "state", "Decision": "action", "To": "next_state"}
    with pytest.raises(ValueError, match="'Done': 'terminated'"):
        rm.read_csv(write_file(text), columns=names)
    assert_clean(rm.read_csv(write_file(text), columns=names | {"done": None}))
    with pytest.raises(ValueError, match="no column 'dnoe'"):
        rm.read_csv(write_file(text), columns=names | {"dnoe": None})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,go,a,0.9,0", "state 'b', action 'go'.*sum to 0.9"),
        ("b,go,a,-1,0", "state 'b', action 'go'.*negative"),
        ("b,go,a,1", "state 'b', action 'go'.*reward is missing"),
        ("b,go,a,1,#DIV/0!", "state 'b', action 'go'.*'#DIV/0!' is not a finite number"),
        ('b,go,a,1,"1,5"', "state 'b', action 'go'.*'1,5' is not a finite number"),
        ("b,go,c,1,0", "state 'b', action 'go'.*'c' has no rows"),
        ("b,,a,1,0", "state 'b'.*action is missing"),
        ("b,go,a,1,1,500", "more cells than the header"),
    ],
)
def test_read_csv_error_names_line_of_file(line, message, write_file):
    with pytest.raises(ValueError, match=rf"data row 2 \(line 7 of model \[1\].csv.*{message}"):
        rm.read_csv(write_file(f"Title\n\n{HEADER}a,go,a,1,0.5\n\n,,,,\n{line}\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("state,action,to\n", "closest line is 'state,action,to'"),
        (HEADER, "no data rows"),
        ("state,action,next_state\na,b,a", "lacks the column probability, reward"),
        (HEADER.replace("\n", ",Reward\n") + "a,b,a,1,0,0", "two columns named reward"),
        (CLEAN + CLEAN, "line 5.*'reward' is not a finite number"),
        (CLEAN + CLEAN.removeprefix(HEADER), "several models are stacked"),
        ("case," + HEADER + "dry,a,b,a,1,0\nwet,a,b,a,1,1", "'case' stacks 2 models"),
        (HEADER + "a,b,a,1,$1\na,c,a,1,£1", "currencies"),
        (HEADER + 'a,"b,a,1,0\na,c,a,1,0\n', "unmatched quote"),
        (HEADER.replace("\n", ",notes\n") + 'a,b,a,1,0,"odd\na,c,a,1,0\n', "data row 1 .*unmatched quote"),
        (HEADER + "a,b,a,1,0,,,,,,,,,9\n", "too many cells"),
    ],
)
def test_read_csv_rejects_invalid_file(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        rm.read_csv(write_file(text))


def test_read_csv_rejects_file_above_memory_limit(write_file, monkeypatch):
    monkeypatch.setenv("ROBUSTMDP_MEMORY_GB", "1e-7")
    with pytest.raises(ValueError, match="above the limit"):
        rm.read_csv(write_file(CLEAN))


def test_read_log_pools_steps_that_are_mapped_to_time(write_file):
    path = write_file("Shift report\nStep;State;Action;Next state;Cost\n1;a;go;b;1,5\n2;b;go;a;0\n3;a;go;b;1,5\n")
    with pytest.raises(ValueError, match="steps count from 0"):
        rm.read_log(path)
    for target in (None, "time"):
        data = rm.read_log(path, columns={"step": target})
        assert data.to_frame().to_numpy().tolist() == [["a", "go", "b", 2, 1.5], ["b", "go", "a", 1, 0]]


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"float_format": "%.0e"}])
def test_read_log_merges_integers_that_shift_turned_into_floats(options):
    log = pd.DataFrame({"state": [0, 100_000, 2, 0], "action": 0, "reward": 1})
    text = log.assign(next_state=log.state.shift(-1)).dropna().to_csv(**options)
    data = rm.read_log(io.StringIO(text))
    assert data.states == (0, 2, 100_000)
    assert data.to_frame().next_state.tolist() == [100_000, 0, 2]


def test_read_log_merges_spellings_of_number_among_text_labels():
    text = "state,action,next_state,reward\n1,go,2.0,0\n2,go,1.0,0\n1.0,go,end,1\n"
    assert rm.read_log(io.StringIO(text)).states == ("1", "2", "end")


def test_read_log_merges_tuples_written_with_numpy_scalars():
    log = pd.DataFrame({"state": [(0, 1)], "action": 0, "next_state": [tuple(np.arange(2))], "reward": 1})
    data = rm.read_log(io.StringIO(log.to_csv()), initial=(0, 1))
    assert data.states == ("(0, 1)",)


def test_read_log_keeps_separators_and_quotes_inside_padded_quotes():
    text = 'state,action,next_state,reward\n"a, ""b"" ,c",  "x,\n y" ,   "a, ""b"" ,c",1\n'
    assert rm.read_log(io.StringIO(text)).pairs == (('a, "b" ,c', "x,\n y"),)


SOURCES = {
    "text": lambda text: io.StringIO(text),
    "text with carriage returns": lambda text: io.StringIO("\ufeff" + text.replace("\n", "\r")),
    "binary": lambda text: io.BytesIO(text.encode("utf-8-sig")),
    "compressed": lambda text: io.BytesIO(gzip.compress(text.encode())),
    "decompressing": lambda text: gzip.open(io.BytesIO(gzip.compress(text.encode()))),  # noqa: SIM115
}


@pytest.mark.parametrize("open_source", SOURCES.values(), ids=SOURCES)
def test_read_csv_accepts_file_object(open_source):
    with open_source(CLEAN) as source:
        assert_clean(rm.read_csv(source))
        assert not source.closed
    with pytest.raises(ValueError, match="line 5 of the file"):
        rm.read_csv(open_source(CLEAN + "a,b,a,1,?"))


def test_read_csv_applies_memory_limit_to_decompressed_size(tmp_path, monkeypatch):
    path = tmp_path / "model.csv.gz"
    path.write_bytes(gzip.compress((CLEAN + "\n" * 10**6).encode()))
    assert_clean(rm.read_csv(path))
    monkeypatch.setenv("ROBUSTMDP_MEMORY_GB", "0.001")
    with pytest.raises(ValueError, match="above the limit"):
        rm.read_csv(path)


def test_read_csv_rejects_truncated_gzip():
    with pytest.raises(ValueError, match="incomplete or corrupt gzip"):
        rm.read_csv(io.BytesIO(gzip.compress(CLEAN.encode())[:-12]))


def test_read_csv_names_workbook_and_parquet(tmp_path):
    import duckdb

    with zipfile.ZipFile(tmp_path / "model.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    duckdb.sql("SELECT 1 AS state").write_parquet(str(tmp_path / "model.parquet"))
    with pytest.raises(ValueError, match="is a workbook.*read_excel.*from_table"):
        rm.read_csv(tmp_path / "model.xlsx")
    with pytest.raises(ValueError, match="is a Parquet file.*read_parquet.*from_table"):
        rm.read_log(tmp_path / "model.parquet")


def test_read_csv_points_frame_to_from_table():
    with pytest.raises(ValueError, match="not a DataFrame.*from_table"):
        rm.read_csv(pd.read_csv(io.StringIO(CLEAN)))
