"""Where names come from, and how they are shown."""

import http.server
import json
import lzma
import shutil
import socket
import threading
import time

import pytest
from harness import REXEC
from harness.build import build


def hot(here, **options):
    found = json.loads(here.rexec("report", "--json", **options).stdout)
    return [it["name"] for it in found["functions"] if not it["name"].startswith("[")]


def stripped(here, *flags, name="app"):
    """Its debug file is app.debug."""
    shutil.copy(build("stacks/private.c", "-fno-optimize-sibling-calls", *flags), here / name)
    here.run("objcopy", "--only-keep-debug", name, "app.debug")
    here.run("strip", name)
    return here / name


def test_cpp_names_are_short_and_all_differ(here):
    here.rexec(build("stacks/names.cpp", "-fopenmp", "-std=c++17"))
    templates = [
        f"framework::detail::Executor::{it}" for it in ["assemble_matrix", "apply_boundary"]
    ]
    others = ["a", "grid::sweep._omp_fn.0", "grid::sweep._omp_fn.1", "grid::relax<2>"]
    others += ["grid::relax<3>", "grid::add(int)", "grid::add(std::vector const&)"]
    assert set(hot(here)) >= {*templates, *others}
    assert all(name in here.rexec("report").stdout for name in templates)


def test_fortran_names_are_demangled_except_in_taus_profiles(here):
    here.rexec("-ebs_unwind", build("stacks/ocean.f90", "-O1", "-fno-inline"))
    assert set(hot(here)) >= {"flux.0", "flux.1"}
    assert ("model", "ocean::advect", "flux") in {stack[-3:] for stack in here.stacks()}
    assert any("__ocean_MOD_advect" in name for name in here.profile().timers)


def test_code_without_symbols_goes_by_its_caller_and_its_library(here):
    library = stripped(here, "-shared", "-fPIC", name="libprivate.so.1")
    here.rexec(build("stacks/deleter.c"), library)
    assert hot(here)[0] == "exported [in libprivate.so]"
    notes = json.loads(here.rexec("report", "--json").stdout)["notes"]
    assert any(note.startswith("libprivate.so.1 is stripped") for note in notes)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_library_that_is_deleted_once_loaded_has_names(here, ranks):
    """Without capabilities, /proc gives no way to a deleted file. Each rank has its own build."""
    command = ["setpriv", "--bounding-set=-all", REXEC, build("stacks/deleter.c")]
    jobs = []
    for rank in range(ranks):
        library = build("stacks/private.c", "-shared", "-fPIC", f"-Dprivate_kernel=kernel_{rank}")
        shutil.copy(library, here / f"{rank}.so")
        place = {"SLURM_PROCID": rank, "SLURM_NTASKS": ranks, "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
        env = {name: str(value) for name, value in place.items()}
        jobs.append(here.start(*command, f"./{rank}.so", env=env))
    assert not any("warning" in here.finish(job).stderr for job in jobs)
    assert set(hot(here)) >= {f"kernel_{rank}" for rank in range(ranks)}


def test_symbols_in_gnu_debugdata_name_samples_and_choose_functions(here):
    app = stripped(here)
    here.run("objcopy", "--strip-debug", "app.debug")
    (here / "symbols.xz").write_bytes(lzma.compress((here / "app.debug").read_bytes()))
    (here / "app.debug").unlink()
    here.run("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", app)
    here.rexec("--instrument", "private_kernel", app)
    assert hot(here)[0] == "private_kernel"
    assert [it.calls for name, it in here.profile().timers.items() if "private_k" in name] == [10]


def test_a_damaged_gnu_debugdata_costs_only_its_names(here):
    app = stripped(here)
    (here / "symbols.xz").write_bytes(lzma.compress(bytes(range(256)) * 99)[:-40])
    here.run("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", app)
    here.rexec(app)
    assert hot(here)[0].startswith("main [in app+0x")


@pytest.mark.parametrize("client", ["debuginfod-find", "curl"])
def test_debuginfod_is_asked_only_where_the_user_names_a_server(here, client):
    app, asked = stripped(here), []
    build_id = here.run("readelf", "-n", app).stdout.split("Build ID: ")[1].split()[0]

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.path != f"/buildid/{build_id}/debuginfo":
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write((here / "app.debug").read_bytes())

    (here / "bin").mkdir()
    (here / "bin" / client).symlink_to(shutil.which(client))
    env = {"DEBUGINFOD_CACHE_PATH": str(here / "cache"), "DEBUGINFOD_URLS": "", "no_proxy": "*"}
    env["PATH"] = str(here / "bin")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        here.rexec(app, env=env)
        assert hot(here, env=env)[0].startswith("main [in app+0x")
        assert not asked
        with_server = env | {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}
        assert hot(here, env=with_server)[0] == "private_kernel"
        server.shutdown()
    # The cache has it.
    assert hot(here, env=with_server)[0] == "private_kernel"


def test_a_silent_debuginfod_server_does_not_hold_up_a_jobs_end(here):
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {"DEBUGINFOD_CACHE_PATH": str(here / "cache"), "DEBUGINFOD_TIMEOUT": "100"}
        env |= {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}", "no_proxy": "*"}
        start = time.monotonic()
        here.rexec(stripped(here), env=env)
        assert time.monotonic() - start < 50
    assert here.names("rexec.pftrace")
