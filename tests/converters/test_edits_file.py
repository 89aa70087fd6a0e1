from pathlib import Path

import pytest

import epistore
from epistore.converters.edits_file import read_edits
from epistore.schemas.edits import Edit
from epistore.schemas.source import Account
from tests.support.edits import write_edits


def _read(content, encoding="utf-8"):
    Path("edits.txt").write_bytes(content.encode(encoding))
    return read_edits("edits.txt", Account()).rows


@pytest.mark.parametrize(
    ("content", "encoding", "lines"),
    [
        ("episode,drop,stop,task\n3,yes,,\ndemo_1,,1200,café\n", "utf-8", (2, 3)),
        (
            "Edits;;;\r\n;;;\r\nEpisode;Drop;Stop;Task\r\n3;WAHR;;\r\ndemo_1;FALSCH;1.200;café\r\n;;;",
            "cp1252",
            (4, 5),
        ),
        ("episode\tdrop\tstop\ttask\tnote\n3\tx\t\t\tbad\n\ndemo_1\t\t1200\tcafé", "utf-16", (2, 4)),
        (",episode,drop,stop,task\n0,3.0,True,,\n1,demo_1,False,1200.0,café\n", "utf-8-sig", (2, 3)),
        (
            '[\n{"episode": 3, "drop": true},\n{"episode": "demo_1", "stop": "1.2E+03", "task": "café"}]',
            "utf-8",
            (2, 3),
        ),
        (
            '{"episode": 3, "drop": 1, "stop": NaN}\n{"episode": "demo_1", "stop": 1200, "task": "café"}',
            "utf-8",
            (1, 2),
        ),
    ],
)
def test_however_it_was_saved(content, encoding, lines):
    expected = Edit(3, drop=True, line=lines[0]), Edit("demo_1", stop=1200, task="café", line=lines[1])
    assert _read(content, encoding) == expected


@pytest.mark.parametrize("name", ["edits.csv", "edits.json"])
def test_what_is_written_is_read(name):
    edits = Edit(0, drop=True, line=2), Edit("007", False, 0, 9, 'say "{hi}"; go, 去', "valid", line=3)
    write_edits(Path(name), edits)
    assert read_edits(name, Account()).rows == edits


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("episode,stpo\n1,2", "line 1: there is no column 'stpo'.\nDid you mean 'stop'"),
        ("episode,stop,stop\n1,2,3", "line 1: two columns"),
        ("1,2\n3,4", "line 1: no row names the column 'episode'"),
        ("episode,start\n1,2\n2,-1", "line 3: start is '-1'"),
        ("episode,start\n1,2.5", "line 2: start is '2.5'"),
        ("episode,drop\n1,maybe", "line 2: drop is 'maybe'"),
        ("episode,drop\n,yes", "line 2: the row names no episode"),
        ("episode,task\n1,wipe, then dry", "line 2: 'then dry' is in a column with no name"),
        ('[{"episode": 1},\n {"episode": [2, 3]}]', "line 2: episode has several values"),
    ],
)
def test_errors_have_the_file_and_line(content, message):
    with pytest.raises(epistore.DataError, match=f"edits.txt, {message}"):
        _read(content)
