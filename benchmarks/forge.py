"""Making robomimic HDF5 ready to train on, against forge-robotics, whose format for that is LeRobot's."""

import shutil
import subprocess

import peers
from benchmarks.demos import write_demos
from benchmarks.frames import frames_of, videos
from benchmarks.measure import NotMeasured, Result, command, seconds
from epistore.converters.containers.media.video import probe
from epistore.jobs.convert.reporting.estimate import measure


def run(folder):
    if not (program := peers.interpreter("forge").with_name("forge")).exists():
        raise NotMeasured("forge is not installed: `make bench` sets it up.")
    found = list(videos().values())
    for side, count in ((84, 40), (224, 12)):
        cameras = {"front_image": frames_of(found[0], side), "wrist_image": frames_of(found[-1], side)}
        demos, sizes = write_demos(folder / "demos.hdf5", count, cameras=cameras), {}

        def forge(output, demos=demos, count=count):
            """One worker: with two, forge 0.2.0 writes the video of only one episode."""
            words = (
                program,
                "convert",
                demos,
                output,
                "--fps",
                30,
                "--fail-on-error",
            )
            subprocess.run(list(map(str, words)), check=True, capture_output=True)
            assert sum(probe(path).frames for path in output.rglob("*.mp4")) == 2 * 180 * count

        ways = {
            "forge": forge,
            "convert": lambda output, demos=demos: command("convert", demos, "-o", output),
            "export --to lerobot": lambda output, demos=demos: command(
                "export", demos, "--to", "lerobot", "-o", output
            ),
        }

        def timed(name, ways=ways, sizes=sizes):
            def work():
                ways[name](folder / "out")
                sizes[name] = measure(folder / "out")[0] / 1e6

            return work

        theirs, *ours = seconds(
            *map(timed, ways), rounds=1, before=lambda: shutil.rmtree(folder / "out", ignore_errors=True)
        )
        for name, taken in zip(list(ways)[1:], ours, strict=True):
            figures = f"{taken:.1f} against {theirs:.1f} s, {sizes[name]:.0f} against {sizes['forge']:.0f} MB"
            yield Result(f"{name} against forge, {side}x{side}", figures, theirs / taken, 1)
