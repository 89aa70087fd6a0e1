"""For each format, a writer of one small file. It returns the path and the episodes that it must give."""

from tests.support.recordings import random_episodes, write_robomimic


def robomimic(folder):
    episodes = random_episodes(camera=True)
    return write_robomimic(folder / "demos.hdf5", episodes), episodes


WRITERS = {"robomimic": robomimic}
