import contextlib
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tare
from small_model import assert_answers, request, weights


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def test_threads_share_a_model(model, pool):
    def client(seed):
        for batch in range(1, 60):
            inputs = request(batch, seed)
            assert_answers(model.run(inputs), weights(0), inputs)
            if batch % 10 == seed:
                model.trim()

    list(pool.map(client, range(4)))


@pytest.mark.parametrize("call", ["run", "update", "load", "compile"])
def test_the_gil_is_released(model, source, artifact, tmp_path, call):
    inputs, values, paths = request(2000), weights(1), (str(source), str(artifact), str(tmp_path / "m.so"))
    action = {
        "run": lambda: model.run(inputs),
        "update": lambda: model.update(values),
        "load": lambda: loaded.append(tare.load(paths[1])),
        "compile": lambda: tare.compile(paths[0], paths[2]),
    }[call]
    go, noticed, loaded = threading.Event(), [], []
    other = threading.Thread(target=lambda: noticed.append(go.wait()))
    other.start()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
    try:
        go.set()
        for _ in range(2000):
            action()
            if noticed:
                break
        assert noticed
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_updaters_take_turns_and_no_answer_is_mixed(model, pool):
    inputs, seen, seed_of, stop = request(8), [], {0: 0}, threading.Event()

    def client():
        while not stop.is_set():
            outputs = model.run(inputs)
            if not seen or seen[-1].generation != outputs.generation:
                seen.append(outputs)

    def updater(seeds):
        for seed in seeds:
            seed_of[model.update(weights(seed))] = seed

    clients = [pool.submit(client) for _ in range(2)]
    try:
        list(pool.map(updater, [range(1, 100), range(100, 200)]))
    finally:
        stop.set()
    for finished in clients:
        finished.result()
    assert sorted(seed_of) == list(range(200))
    for outputs in [*seen, model.run(inputs)]:
        assert_answers(outputs, weights(seed_of[outputs.generation]), inputs)


def repeat_until_refused(action, started):
    """Returns the message of the refusal."""
    try:
        while True:
            action()
            started.set()
    except tare.Error as refusal:
        return str(refusal)
    finally:
        started.set()


@pytest.mark.parametrize("attempt", range(10))
def test_close_during_runs_and_updates(model, pool, attempt):
    inputs, values = request(500), weights(0)
    actions = [
        lambda: assert_answers(model.run(inputs), values, inputs),
        lambda: model.run(inputs),
        lambda: model.update(values),
        lambda: model.stage(values).discard(),
    ]
    events = [threading.Event() for _ in actions]
    refusals = pool.map(repeat_until_refused, actions, events)
    events[attempt % len(events)].wait()
    model.close()
    assert all("closed" in refusal for refusal in refusals)
    assert model.memory().total == 0


@pytest.mark.parametrize("end", ["commit", "discard", "close"])
def test_staged_weights_end_while_threads_try_them(model, pool, end):
    inputs, values, started = request(500), weights(1), threading.Event()
    staged = model.stage(values)

    def attempt():
        assert_answers(staged.run(inputs), values, inputs)

    refusals = pool.map(repeat_until_refused, [attempt] * 3, [started] * 3)
    started.wait()
    getattr(model if end == "close" else staged, end)()
    assert all("already" in refusal for refusal in refusals)


def run_in_child(function):
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@forks
def test_an_interrupt_at_any_moment_leaves_no_update_behind(model):
    inputs, values = request(2), weights(1)

    def child():
        model.run(inputs)
        held = model.memory().total
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for microseconds in range(3000):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, (1 + microseconds % 200) / 1e6)
                while True:
                    with model.stage(values, timeout=0) as staged:
                        staged.run(inputs)
                        staged.commit()
                    model.update(values, timeout=0)
            staged = None
            assert model.memory().total == held

    run_in_child(child)


@forks
@pytest.mark.parametrize("own", [True, False])
def test_a_child_of_fork_has_only_its_own_threads_staged_weights(model, pool, own):
    inputs, values, started = request(100_000), weights(1), threading.Event()
    staged = model.stage(values) if own else pool.submit(model.stage, values).result()

    def child():
        if own:
            assert staged.commit() == 1
        with model.stage(weights(2)) as later:
            with pytest.raises(tare.Error, match="already"):
                staged.commit()
            later.commit()
        assert_answers(model.run(inputs), weights(2), inputs)

    trying = pool.submit(repeat_until_refused, lambda: staged.run(inputs), started)
    with staged:
        started.wait()
        run_in_child(child)
    assert "already" in trying.result()


@forks
def test_a_child_of_fork_serves_and_updates(model, artifact, pool):
    inputs, values, started = request(3000), weights(0), threading.Event()

    def child():
        assert_answers(model.run(inputs), values, inputs)
        model.update(weights(1))
        assert_answers(model.run(inputs), weights(1), inputs)
        model.close()
        with tare.load(artifact, threads=2) as fresh:
            assert_answers(fresh.run(inputs), values, inputs)

    # The parent is in the middle of runs and updates at each fork.
    busy = pool.map(repeat_until_refused, [lambda: model.run(inputs), lambda: model.update(values)], [started] * 2)
    started.wait()
    try:
        for _ in range(5):
            run_in_child(child)
        assert_answers(model.run(inputs), values, inputs)
    finally:
        model.close()
    assert all("closed" in refusal for refusal in busy)
