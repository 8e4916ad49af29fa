"""Nothing is lost: to another run, another process, a kill or a full disk."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import MEANSEG, files_in, pixels_of, records, results_of, run

import meanseg
from meanseg.parallel import Executor


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(folder)}


def redone(*arguments):
    """The sources that `--skip-existing` segments again."""
    lines = run("segment", "in", "-o", "out", "--skip-existing", *arguments).stdout.splitlines()
    return [line.split(":")[0] for line in lines if line.startswith("in/") and "ms)" in line]


def test_running_again_leaves_nothing_stale(save):
    run("segment", save("a.png"), "-o", "out", "--save", "masks,npy,overlay")
    run("segment", "./a.png", "-o", Path("out").absolute())
    assert files_in("out") == results_of("a")


def test_another_sources_results_need_force(save):
    run("segment", save("x/a.jpg"), "-o", "out", "--save", "npy")
    before = contents("out")
    message = run("segment", save("y/a.jpg"), "-o", "out", code=1).stderr
    assert "x/a.jpg" in message
    assert "y/a.jpg" in message
    assert contents("out") == before
    run("segment", "y/a.jpg", "-o", "out", "--force")
    assert files_in("out") == results_of("a")


@pytest.mark.parametrize("name", ["a.json", "a.labels.png"])
def test_a_users_own_file_needs_force(save, name):
    Path(name).write_text('{"shapes": []}')
    assert "--force" in run("segment", save("a.png"), "-o", ".", code=1).stderr
    assert (files_in("."), Path(name).read_text()) == (sorted([name, "a.png"]), '{"shapes": []}')


def test_an_input_is_never_overwritten(save):
    before = save("a.mean.png").read_bytes()
    failed, _ = records(save("a.png"), "a.mean.png", "-o", ".", "--force", code=1)
    assert "is an input" in failed["error"]
    assert Path("a.mean.png").read_bytes() == before


def test_a_record_cannot_name_other_files_for_removal(save):
    (record,) = records(save("a.png"), "-o", "out")
    save("out/b.mean.png")
    Path("out/a.json").write_text(
        json.dumps({**record, "files": [*record["files"], "../a.png", "b.mean.png"]})
    )
    run("segment", "a.png", "-o", "out")
    assert Path("a.png").exists()
    assert Path("out/b.mean.png").exists()


def test_moved_sources_keep_their_results(save):
    run("segment", save("old/a.png"), "-o", "out")
    shutil.move("old", "new")
    assert records("new/a.png", "-o", "out")[0]["origin"]["path"] == "../new/a.png"


def test_skip_existing_does_just_what_is_out_of_date(save):
    everything = [str(save(f"in/{name}.bmp", np.full((4, 4), 9, np.uint8))) for name in "abc"]
    assert redone() == everything
    assert redone() == []
    Path("out/a.mean.png").unlink()
    times = os.stat("in/b.bmp")  # noqa: PTH116
    os.utime(
        save("in/b.bmp", np.full((4, 4), 7, np.uint8)), ns=(times.st_atime_ns, times.st_mtime_ns)
    )
    Path("in/c.bmp").touch()
    assert redone() == everything[:2]
    assert redone("--h", 9) == everything
    assert redone("--h", 9, "--save", "npy") == everything
    for value in (255, 1):
        assert redone("--mask", save("mask.png", np.full((4, 4), value, np.uint8))) == everything


# Dies without warning at the nth time that a file is renamed or removed.
KILLED_AT = """
import os, sys
from meanseg.cli import main
left = int(sys.argv.pop(1))
def watch(event, _):
    global left
    if event in ("os.rename", "os.remove"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(watch)
main()
"""


@pytest.mark.parametrize("moment", range(1, 9))
def test_a_kill_at_any_step_is_made_good(save, moment):
    save("in/a.png"), save("in/b.png")
    run("segment", "in", "-o", "out", "--h", 9, "--save", "labels,npy")
    line = [sys.executable, "-B", "-c", KILLED_AT, str(moment), "segment", "in", "-o", "out", "-j1"]
    assert subprocess.run(line, check=False).returncode == -signal.SIGKILL
    for path in Path("out").glob("*.json"):
        record = json.loads(path.read_text())
        assert pixels_of(f"out/{path.stem}.labels.png").max() == len(record["segments"])
    assert "in/b.png" in redone()
    assert files_in("out") == results_of("a", "b")
    assert (pixels_of("out/a.labels.png") == meanseg.segment("in/a.png").labels).all()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_batch_resumes(save, stop):
    names = [save(f"in/{i:03}.png").stem for i in range(150)]
    line = [MEANSEG, "segment", "in", "-o", "out", "--json", "--connected"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()  # The rest fills the pipe, so the batch cannot end before us.
        child.send_signal(stop)
        assert b"Traceback" not in child.communicate()[1]
    assert child.returncode in (-signal.SIGKILL, 130)
    assert 0 < len(redone("--connected")) < len(names)
    assert files_in("out") == results_of(*names)


def test_a_full_disk_keeps_the_old_results(save, monkeypatch):
    def fail(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run("segment", save("in/a.png"), "-o", "out")
    before = contents("out")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail)
        assert "No space left" in run("segment", "in", "-o", "out", "--h", 9, code=1).stderr
    assert contents("out") == before


def test_of_concurrent_processes_one_wins_a_name(save):
    names = [str(save(f"{i}/a.png")) for i in range(6)]
    line = ["xargs", "-P6", "-n1", MEANSEG, "segment", "-o", "out", "--json"]
    done = subprocess.run(line, input="\n".join(names), capture_output=True, text=True, check=False)
    (winner,) = [r for r in map(json.loads, done.stdout.splitlines()) if "error" not in r]
    assert done.stderr.count(winner["source"]) == 5
    assert files_in("out") == results_of("a")
    assert (pixels_of("out/a.labels.png") == meanseg.segment(winner["source"]).labels).all()


def test_a_pipe_that_closes_early_ends_the_run_quietly(save):
    for i in range(40):
        save(f"in/{i}.png")
    line = f"'{MEANSEG}' segment in --json --connected | head -c 10"
    assert subprocess.run(line, shell=True, capture_output=True, check=True).stderr == b""


def test_heavy_items_do_not_run_together():
    running, seen = [], []

    def work(load):
        running.append(load)
        seen.append(sum(running))
        os.sched_yield()
        running.remove(load)
        return load

    loads = [0.6, 0.6, 0.1, 1, 0.3, 0.3, 0.3, 0.9] * 20
    assert list(Executor(4).map(work, loads, lambda load: load)) == loads
    assert max(seen) <= 1


@pytest.mark.parametrize(
    "option", [("segment", "--csv"), ("compare", "--figure"), ("entropy", "--figure")]
)
def test_a_forgotten_name_does_not_cost_a_photo(save, option):
    before = save("a.jpg").read_bytes()
    assert "overwrite the picture" in run(*option, "a.jpg", save("b.jpg"), code=2).stderr
    assert Path("a.jpg").read_bytes() == before


@pytest.mark.parametrize(
    "line", ["compare f.png", "compare f.jpg", "compare f.tif", "entropy f.png", "entropy f.jpg"]
)
def test_a_figure_replaces_an_earlier_one(save, line):
    command, name = line.split()
    run(command, save("a.png"), "--figure", name)
    before = Path(name).read_bytes()
    run(command, save("b.png"), "--figure", name)
    assert Path(name).read_bytes() != before


def test_a_table_replaces_no_record_and_survives_a_failed_run(save):
    run("segment", save("a.png"), "-o", "out", "--csv", "out/all.csv")
    before = contents("out")
    run("segment", "a.png", "-o", "out", "--csv", "out/a.json", code=2)
    run("segment", "a.png", "-o", "out", "--csv", "a.png/all.csv", code=2)
    run("segment", "typo.png", "--csv", "out/all.csv", code=1)
    assert contents("out") == before


@pytest.mark.parametrize("options", [[], ["--stream"], ["--shared"]])
def test_blank_pages_stop_no_others_and_leave_nothing_stale(here, options):
    def pages(*values):
        stack = np.float32(values)[:, None, None] * np.ones((20, 20), np.float32)
        tifffile.imwrite("s.tif", stack.squeeze(), photometric="minisblack")
        records("s.tif", "-o", "out", *options, code=int(np.isnan(values).any()))
        return [path.name for path in sorted(Path("out").glob("s.*json"))]

    assert len(pages(1, 2, 3, 4)) == 4
    assert pages(np.nan, 2, 3) == ["s.page002.json", "s.page003.json"]
    assert pages(1) == ["s.json"]


def test_a_palette_is_not_lost_to_a_picture_of_its_name(save):
    run("segment", save("palette.png"), "-o", "out")
    run("segment", "palette.png", "-o", "out", "--shared", "--force")
    run(
        "segment",
        save("x/palette.png"),
        "-o",
        "out",
        "--palette",
        "out/palette.json",
        "--force",
        code=1,
    )
    assert meanseg.load_palette("out/palette.json").classes


def test_a_record_of_format_1_is_still_known_as_its_sources(save):
    Path("out").mkdir()
    shutil.copy(Path(__file__).parents[1] / "stored/record-format-1.json", "out/a.json")
    Path("out/a.labels.npy").touch()
    assert "a.png" in run("segment", save("x/a.jpg"), "-o", "out", code=1).stderr
    run("segment", save("a.png"), "-o", "out")
    assert files_in("out") == results_of("a")
