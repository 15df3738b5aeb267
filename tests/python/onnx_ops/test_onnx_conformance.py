"""ONNX's own test cases. After a change of what passes, run `scripts/onnx_conformance.py --update`."""

import pytest

import onnx_conformance


@pytest.fixture(scope="module")
def results():
    return onnx_conformance.run_cases(onnx_conformance.load_cases())


def test_no_answer_is_wrong(results):
    assert [f"{result.name}: {result.message}" for result in results if result.outcome == "wrong"] == []
    assert sum(result.kind == "node" and result.outcome == "passed" for result in results) >= 1450


def test_the_expected_cases_and_no_others_are_refused(results):
    expected = set(onnx_conformance.REFUSED.read_text().split())
    refused = {f"{result.kind}/{result.name}": result.message for result in results if result.outcome == "refused"}
    assert {name: message for name, message in refused.items() if name not in expected} == {}
    assert expected - set(refused) == set(), "these are no longer refused"


def test_the_table_in_the_manual_is_current(results):
    assert onnx_conformance.TABLE.read_text() == onnx_conformance.table_text(results)
