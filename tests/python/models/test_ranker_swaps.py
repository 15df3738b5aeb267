import pytest

import exports
import peer
import swaps
import tare
from measure import weight_versions


@pytest.mark.parametrize("count", [100, pytest.param(10_000, marks=pytest.mark.long)])
def test_swaps_under_two_clients_mix_no_answer_and_leave_nothing(compiled, count):
    export, artifact = compiled("ranker")
    inputs, versions = export.cases["b16"], weight_versions(artifact, swaps.VERSIONS)
    size = sum(value.nbytes for value in versions[0].values())
    with tare.Ledger() as ledger, swaps.serving(artifact, versions, inputs) as (model, answered):
        before = ledger.live
        highest_between, _ = swaps.swap(model, versions, count)
        assert ledger.live == before
    assert min(answered) > 0
    assert highest_between <= 1.1 * size
    assert ledger.peak <= 2.15 * size
    assert ledger.live == 0


def test_weights_from_the_onnx_file_undo_an_update(compiled):
    export, artifact = compiled("ranker")
    inputs = export.cases["b16"]
    reference = peer.session(export.onnx, 1).run(None, inputs)[0]
    with tare.load(artifact, weight_versions(artifact, 2)[1]) as model:
        assert exports.relative_error(model.run(inputs)["output"], reference) > 10 * export.tolerance
        model.update(export.onnx)
        assert exports.relative_error(model.run(inputs)["output"], reference) <= export.tolerance
