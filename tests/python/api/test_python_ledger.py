"""Every figure here is exact, though another thread is loading, running and closing a model all the while."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import tare
from small_model import assert_answers, request, weights

pytestmark = pytest.mark.usefixtures("neighbour")


@pytest.fixture
def neighbour(artifact):
    started, stop = threading.Event(), threading.Event()

    def churn():
        while not stop.is_set():
            with tare.load(artifact, threads=1) as model:
                started.set()
                model.run(request(50))
                stop.wait(0.001)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        churning.add_done_callback(lambda _: started.set())
        started.wait()
        yield
        stop.set()
        churning.result()


def test_a_ledger_owns_what_its_thread_makes_in_the_block(artifact):
    with tare.load(artifact) as earlier:
        with tare.Ledger() as ledger:
            earlier.run(request(100))
            assert (ledger.live, ledger.peak) == (0, 0)
            model = tare.load(artifact)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model.run, request(100)).result()
        with tare.load(artifact):
            assert ledger.live == model.memory().total > 0
            assert tare.live_bytes() > ledger.live + earlier.memory().total
    model.close()
    assert ledger.live == model.memory().total == 0
    assert ledger.peak == model.memory().peak > 0


def test_ledgers_nest(artifact):
    with tare.Ledger() as outer, tare.load(artifact) as first, tare.Ledger() as inner, tare.load(artifact) as second:
        assert inner.live == second.memory().total
        assert outer.live == first.memory().total + inner.live


def test_dropping_the_last_reference_closes(artifact, tare_ledger):
    model = tare.load(artifact)
    model.run(request(3))
    del model
    assert tare_ledger.live == 0


def test_the_report_names_the_model_and_the_line_that_loaded_it(artifact, tare_ledger):
    with tare.load(artifact):
        report = tare_ledger.report()
        many = [tare.load(artifact, threads=1) for _ in range(30)]
        assert tare_ledger.report().count("small.so") == len(many) + 1
    assert "tare.load at test_python_ledger.py:" in report
    assert report.count("small.so") == 1


def test_compilations_leave_nothing(source, tmp_path, tare_ledger):
    tare.compile(source, tmp_path / "m.so")
    assert tare_ledger.live == 0 < tare_ledger.peak


def test_a_run_allocates_nothing_once_it_has_seen_a_shape_as_large(model):
    model.run(request(64))
    before = model.memory()
    for batch in range(1, 65):
        model.run(request(batch))
    assert model.memory() == before
    model.run(request(6400))
    assert model.memory().allocations > before.allocations


@pytest.mark.parametrize("threads", [1, 2])
def test_forecast_equals_the_ledger(artifact, threads):
    with tare.load(artifact, threads=threads) as model:
        for batch in (1, 2, 5, 63, 64, 65, 1000, 20_000):
            forecast = model.forecast(batch=batch)
            model.run(request(batch))
            assert replace(model.memory(), allocations=forecast.allocations) == forecast


@pytest.mark.parametrize(
    ("dims", "message"), [({}, "batch"), ({"batch": 1, "rows": 2}, "rows"), ({"batch": 1.5}, "1.5")]
)
def test_forecast_refuses(model, dims, message):
    with pytest.raises(tare.Error, match=message):
        model.forecast(**dims)


def test_trim_goes_back_to_rest(model):
    at_rest = model.memory().total
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(model.run, [request(5000)] * 9))
    workspace = model.memory().workspace
    assert model.trim() == workspace > 0
    assert (model.memory().workspace, model.memory().total) == (0, at_rest)
    assert_answers(model.run(request(2)), weights(0), request(2))
    assert model.memory().total == model.forecast(batch=2).total


@pytest.mark.parametrize("on_ledger", [False, True])
def test_a_request_over_the_limit_is_refused_before_it_allocates(model, artifact, on_ledger):
    limit = model.forecast(batch=10_000).total
    with (
        tare.Ledger(limit if on_ledger else None),
        tare.load(artifact, threads=2, memory_limit=None if on_ledger else limit) as limited,
    ):
        limited.run(request(10))
        before = limited.memory()
        with pytest.raises(tare.Error, match="limit") as refusal:
            limited.run(request(20_000))
        assert refusal.value.status == "out_of_memory"
        assert limited.memory() == before
        assert_answers(limited.run(request(10_000)), weights(0), request(10_000))


def test_a_refused_first_request_leaves_nothing(artifact):
    with tare.load(artifact, memory_limit=1e6) as model:
        at_rest = model.memory().total
        with pytest.raises(tare.Error, match="limit of 1000000 bytes"):
            model.run(request(20_000))
        assert model.memory().total == at_rest


def test_under_a_limit_a_request_goes_to_the_context_that_has_room(model, artifact):
    large, small = request(300_000), request(1)
    limit = 1.5 * model.forecast(batch=300_000).total
    with tare.load(artifact, threads=2, memory_limit=limit) as limited, ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            limited.trim()
            running = pool.submit(limited.run, large)
            while not running.done():
                limited.run(small)  # so this one's context is the last to become idle
            running.result()
            limited.run(large)


def test_an_update_over_the_limit_is_refused_before_it_allocates(model, artifact):
    with tare.load(artifact, threads=2, memory_limit=model.forecast(batch=10_000).total + 2000) as limited:
        limited.run(request(10_000))
        before = limited.memory()
        with pytest.raises(tare.Error, match="limit"):
            limited.update(weights(1))
        assert (limited.memory(), limited.generation) == (before, 0)
        limited.trim()
        assert limited.update(weights(1)) == 1


def test_a_partial_update_shares_what_it_does_not_touch(model):
    before = model.memory().weights
    with model.stage({"head.bias": weights(1)["head.bias"]}, partial=True):
        assert before < model.memory().weights < 1.05 * before
