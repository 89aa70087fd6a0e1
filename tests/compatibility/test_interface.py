from tests.compatibility.interface import RECORD, promises


def test_no_promise_is_broken():
    assert sorted(set(RECORD.read_text().splitlines()) - promises()) == []


def test_every_promise_is_recorded():
    new = sorted(promises() - set(RECORD.read_text().splitlines()))
    assert new == [], "record them: python -m tests.compatibility.interface"
