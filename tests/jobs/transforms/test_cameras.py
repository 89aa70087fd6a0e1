"""`--fit`, `--rotate` and `--flip`, beyond what the reference of combined edits covers."""

import numpy as np
import pytest

import epistore
from tests.support import edits as slow
from tests.support.recordings import random_episodes, write_robomimic


def _frames(store, name="obs/front"):
    return store.read([name], 0, store.steps)[name]


@pytest.mark.parametrize(("fit", "side"), [("crop", 16), ("pad", 20)])
def test_depth_and_channels_first_turn_alike(stored, fit, side):
    colour = np.random.default_rng(0).integers(1, 255, (3, 16, 20, 3), np.uint8)
    cameras = {"front": colour, "planes": np.moveaxis(colour, 3, 1), "depth": colour[..., :1].astype("u2")}
    episode = {"obs": cameras, "action": np.ones((3, 2))}
    store = stored([episode], rotate=270, flip="horizontal", resize=(side, side), fit=fit)
    turned = np.array([slow.turn(frame, 270, "horizontal") for frame in colour])
    expected = turned[:, 2:18] if fit == "crop" else np.pad(turned, [(0, 0), (0, 0), (2, 2), (0, 0)])
    np.testing.assert_array_equal(_frames(store), expected)
    np.testing.assert_array_equal(_frames(store, "obs/planes"), np.moveaxis(expected, 3, 1))
    np.testing.assert_array_equal(_frames(store, "obs/depth"), expected[..., :1])


def test_jpeg_frames_are_turned_and_not_copied(stored):
    source = stored(random_episodes(camera=True), images="jpeg")
    store = stored(source.path, flip="vertical")
    assert store.manifest.encodings["obs/front"] == "jpeg"
    np.testing.assert_allclose(_frames(store).astype(int), _frames(source)[:, ::-1], atol=6)
    assert epistore.verify(store, against=source.path, workers=1).ok


def test_the_note_on_frames_that_are_upside_down_offers_the_flip(stored):
    attributes = {"macros_image_convention": "opengl"}
    source = write_robomimic("libero.hdf5", random_episodes(camera=True), attributes=attributes)
    plain, upright = stored(source), stored(source, flip="vertical")
    assert "--flip vertical" in " ".join(plain.manifest.notes)
    assert "upside down" not in " ".join(upright.manifest.notes)
    assert upright.metadata["macros_image_convention"] == "opencv"
    np.testing.assert_array_equal(_frames(upright), _frames(plain)[:, ::-1])


def test_flags_with_nothing_to_act_on(stored):
    assert "--rotate changes nothing" in " ".join(stored(random_episodes(), rotate=90).manifest.notes)
    with pytest.raises(epistore.UsageError, match="only to --resize"):
        stored(random_episodes(), fit="pad")
    with pytest.raises(epistore.UsageError, match="Choose 90, 180 or 270"):
        stored(random_episodes(), rotate=45)
