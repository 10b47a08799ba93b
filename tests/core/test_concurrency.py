"""Threads, forks and installs that cannot be written to."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fbeta
from fbeta._core.threads import map_threads, thread_count


def results(y, p, **options):
    decision, rule = (
        fbeta.decide(p, zero_division=1, **options),
        fbeta.tune(y, p, zero_division=1, **options),
    )
    return decision.selected.tobytes(), decision.set_expected.tobytes(), rule


def run(program, **environment):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("average", ["micro", "macro", "samples"])
def test_results_are_identical_for_any_threads(path, rng, monkeypatch, average):
    monkeypatch.setattr("fbeta._core.sets.BATCH_ITEMS", 60)
    monkeypatch.setattr("fbeta._core.threads._WORTH_THREADS", 1)
    p = rng.beta(1, 2, (20, 20) if average != "micro" else (130, 20))
    y = rng.random(p.shape) < p
    alone = results(y, p, average=average, threads=1)
    assert all(results(y, p, average=average, threads=n) == alone for n in (None, 2, 3))


@pytest.mark.compiled
def test_calls_from_many_threads(rng):
    p = rng.beta(0.3, 2.7, 1_200_000)
    y = rng.random(len(p)) < p
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda threads: results(y, p, threads=threads), [1, 2, 3, None] * 2))
    assert all(each == found[0] for each in found)


@pytest.mark.compiled
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_calls_after_a_fork():
    run("""
        import os, numpy as np, fbeta
        p = np.random.default_rng(0).random(1_200_000)
        answer = lambda: (fbeta.decide(p, threads=2).expected, fbeta.tune(p > 0.5, p, threads=2))
        before = answer()
        if (child := os.fork()) == 0:
            os._exit(answer() != before)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.compiled
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_compiles():
    run("""
        import os, signal, threading, time
        from numba.core import event
        from fbeta import decide
        from fbeta._core.jit import stop_interpreting

        stop_interpreting()
        compiling = threading.Event()

        class Linger(event.Listener):
            def on_start(self, _):
                if not compiling.is_set():
                    compiling.set()
                    time.sleep(0.5)

            def on_end(self, _):
                pass

        event.register("numba:llvm_lock", Linger())
        threading.Thread(target=decide, args=([0.4, 0.4],)).start()
        compiling.wait()
        if (child := os.fork()) == 0:
            signal.alarm(120)
            os._exit(round(decide([0.4, 0.4]).expected, 2) != 0.48)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("module", ["fbeta._data.counts", "numpy.ma"])
def test_a_fork_while_another_thread_imports(module):
    run(f"""
        import os, signal, sys, threading, time, fbeta

        importing = threading.Event()

        def linger(event, details):
            if event == "import" and details[0] == "{module}":
                importing.set()
                time.sleep(0.5)

        sys.addaudithook(linger)
        answer = lambda: fbeta.score([0, 1], [0, 1])
        threading.Thread(target=answer).start()
        assert importing.wait(60)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(answer() != 1))
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_the_thread_count_keeps_to_the_share_of_the_processors(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats it like a container's quota.
    assert thread_count(None, 1 << 20) == 1


def test_threads_are_left_to_dask():
    import dask.array as da

    lazy = da.from_array(np.array([0.4, 0.4]))
    with pytest.raises(ValueError, match=r"threads does not apply to Dask input.*leave it out"):
        fbeta.decide(lazy, threads=2)
    assert fbeta.decide(lazy).expected == pytest.approx(0.48)


@pytest.mark.compiled
def test_an_install_with_nowhere_to_cache(tmp_path):
    # Files stand where the cache folders would go: unlike permissions, that also stops root.
    package = tmp_path / "fbeta"
    shutil.copytree(
        Path(fbeta.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    program = """
        import fbeta._core.jit
        fbeta._core.jit.stop_interpreting()
        print(fbeta.__file__, round(fbeta.decide([0.4, 0.4]).expected, 2))
    """
    assert run(program, PYTHONPATH=str(tmp_path), **nowhere) == f"{package / '__init__.py'} 0.48"


def test_importing_the_package_loads_nothing_heavy():
    assert (
        run("import sys, fbeta; print({'numba', 'sklearn', 'scipy', 'polars'} & set(sys.modules))")
        == "set()"
    )


def test_tasks_keep_their_order_over_many_rounds_and_an_error_gets_out():
    assert list(map_threads(str, range(200), 3)) == list(map(str, range(200)))
    with pytest.raises(IndexError):
        list(map_threads(list(range(150)).__getitem__, range(200), 3))
