import hashlib
import json
import math
from pathlib import Path

import av
import h5py
import numpy as np
import polars as pl
import pytest
from pytest import approx  # noqa: PT013

import epistore
from tests.support.recordings import write_robomimic
from tests.support.robots import CAMERA, write_lerobot

ALOHA = "--for", "openpi", "--horizon", 3, "--delta", "0-5,7-12"


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 1, shape)


def write_aloha(state, action):
    with h5py.File("episode_0.hdf5", "w") as file:
        file["observations/qpos"], file["action"] = state, action
    return "episode_0.hdf5"


def adapted_to_pi(row, is_state):
    result = [-value if n in (1, 2, 8, 9) else value for n, value in enumerate(row)]
    for n in (6, 13):
        if is_state:
            travel = 0.01844 + row[n] * 0.03956
            sine = (travel**2 - 0.000812) / (0.044 * travel)
            result[n] = (math.asin(max(-1, min(1, sine))) - 0.5476) / 1.082
        else:
            result[n] = row[n] * 2.1123 - 1.1689
    return result


def test_openpi_fits_aloha_after_its_transform(cli, stored):
    state, action = uniform(30, 14), uniform(30, 14, seed=1)
    path = write_aloha(state, action)
    raw = cli("fit-norm", path, *ALOHA)
    assert raw.json["norm_stats"]["state"]["mean"] == approx(state.mean(0))
    assert "Convention: raw" in raw.err
    assert "may need --convention aloha" in raw.err

    states = np.array([adapted_to_pi(row, True) for row in state])
    actions = np.array([adapted_to_pi(row, False) for row in action])
    is_joint = np.arange(14) % 7 != 6
    slots = np.array([actions[min(t + k, 29)] - states[t] * is_joint for t in range(30) for k in range(3)])
    in_parts = stored([{"obs": {"a": state[:, :8], "b": state[:, 8:]}, "action": action}]).path
    for source in ([path], [in_parts, "--state-keys", "a,b"]):
        run = cli("fit-norm", *source, *ALOHA, "--convention", "aloha")
        assert "Convention: aloha" in run.err
        assert "Warning" not in run.err
        for key, values in (("state", states), ("actions", slots)):
            found = run.json["norm_stats"][key]
            assert found["mean"] + found["std"] == approx([*values.mean(0), *values.std(0)])
            assert found["q01"] == approx(np.quantile(values, 0.01, 0))


def test_openpi_doubts_what_does_not_look_like_aloha(cli, stored):
    path = stored([{"obs": uniform(9, 14), "action": uniform(9, 14) * 90}]).path
    assert "may need --convention aloha" in cli("fit-norm", path, *ALOHA).err
    assert "may need" not in cli("fit-norm", path, *ALOHA, "--convention", "raw").err
    words = "fit-norm", path, "--for", "openpi", "--convention", "aloha"
    said = cli(*words, "--horizon", 2, "--delta", "all").err
    assert "may need --convention raw" in said
    assert "use --delta 0-5,7-12" in said
    assert "Leave --save out" in cli(*words, "--save", "pi", status=2).err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["openpi", "--convention", "aloha"], "they have 2 and 7"),
        (["openpi", "--convention", "alloha"], "Did you mean 'aloha'"),
        (["act", "--convention", "aloha"], "only one convention"),
        (["diffusion-policy", "--convention", "robomimic", "--mode", "zscore"], "no zscore mode"),
        (["diffusion-policy", "--convention", "robomimic-abs"], "Add --rotation-6d"),
    ],
)
def test_a_convention_that_does_not_fit_is_refused(cli, stored, flags, words):
    path = stored([{"obs": uniform(9, 2), "action": uniform(9, 7)}]).path
    assert words in cli("fit-norm", path, "--for", *flags, status=2).err


def fit_diffusion_policy(cli, action, *flags):
    """The run, and a function that normalizes by its file."""
    observed = {"obs/robot0_eef_pos": [[0, 1.0], [2, 1 + 1e-5]], "obs/robot0_eef_quat": [[0.5], [-4.0]]}
    write_robomimic("demos.hdf5", [observed | {"action": action}])
    run = cli("fit-norm", "demos.hdf5", "--for", "diffusion-policy", *flags)

    def normalize(key, values):
        return (
            np.multiply(values, run.json[f"params_dict.{key}.scale"]) + run.json[f"params_dict.{key}.offset"]
        )

    return run, normalize


def test_diffusion_policy_on_relative_robomimic_actions(cli):
    action = np.array([[-0.25] * 7, [1.75] * 7])
    run, normalize = fit_diffusion_policy(cli, action)
    assert "may need --convention robomimic:" in run.err
    assert normalize("action", action[0]) == approx([-1] * 7)
    run, normalize = fit_diffusion_policy(cli, action, "--convention", "robomimic")
    assert "Warning" not in run.err
    assert normalize("action", action).tolist() == action.tolist()
    assert normalize("robot0_eef_quat", [-4]) == [-4]
    assert normalize("robot0_eef_pos", [2, 1 + 1e-5]) == approx([1, 1], abs=0.02)
    assert normalize("obs", [2, 1, -4]).tolist() == [0.5, 0.25, -1]
    assert run.json["params_dict.action.input_stats.std"] == [1] * 7


@pytest.mark.parametrize("arms", [1, 2])
def test_diffusion_policy_on_absolute_robomimic_actions(cli, arms):
    action = np.array([[1.0] * 7 * arms, [1.5] * 7 * arms])
    run, _ = fit_diffusion_policy(cli, action, "--convention", "robomimic")
    assert "may need --convention robomimic-abs" in run.err
    run, normalize = fit_diffusion_policy(cli, action, "--convention", "robomimic-abs", "--rotation-6d")
    assert "Warning" not in run.err
    assert normalize("action", [1.5] * 10 * arms).tolist() == ([1] * 3 + [1.5] * 7) * arms
    assert run.json["params_dict.action.input_stats.min"] == ([1] * 3 + [-1] * 7) * arms


@pytest.mark.parametrize("trainer", ["openvla", "octo"])
def test_the_top_level_form_is_the_checkpoints_entry(cli, stored, trainer):
    words = "fit-norm", stored([{"obs": uniform(9, 2), "action": uniform(9, 7)}]).path, "--for", trainer
    nested = cli(*words)
    assert "needs top-level" in nested.err
    assert cli(*words, "--convention", "top-level").json == nested.json["data"]


def test_grippers_are_masked_as_the_loaders_mask_them(cli, stored):
    path = stored([{"obs": uniform(9, 2), "action": uniform(9, 7)}]).path
    mask = [True] * 6 + [False]
    run = cli("fit-norm", path, "--for", "openvla", "--save", "vla", "--json")
    assert run.json["data"]["action"]["mask"] == mask
    assert "Not normalized: action[6]" in run.err
    assert epistore.open(path).stats("vla").left_alone == ()
    assert "--leave-alone 0,6" in cli("fit-norm", path, "--for", "openvla", "--leave-alone", 0).err
    assert "--leave-alone 6" in cli("fit-norm", path, "--for", "octo").err
    run = cli("fit-norm", path, "--for", "octo", "--leave-alone", 6)
    assert run.json["data"]["action"]["mask"] == mask
    assert "Warning" not in run.err


def declare(root, features):
    info = json.loads((root / "meta/info.json").read_text())
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    return root


def write_features(**columns):
    """A LeRobot dataset of one episode, with these features."""
    root = write_lerobot(Path("set"), [{"action": uniform(9, 4)} | columns])
    table = root / "data/chunk-000/file-000.parquet"
    pl.read_parquet(table.read_bytes()).drop("action").write_parquet(table)
    return declare(root, {key: {"dtype": "float64", "shape": v.shape[1:]} for key, v in columns.items()})


def test_lerobot_keys_are_the_datasets_own(cli, stored):
    columns = {"state": uniform(9, 2), "actions": uniform(9, 3, seed=1)}
    root = write_features(**columns)
    for source in (root, stored(stored(root).path).path):
        for trainer in ("lerobot", "gr00t"):
            document = cli("fit-norm", source, "--for", trainer).json
            assert not document.keys() & {"action", "observation.state"}
            for key, values in columns.items():
                assert document[key]["mean"] == approx(values.mean(0))
    exported = cli("fit-norm", root, "--for", "lerobot", "--convention", "export").json
    assert exported.keys() >= {"action", "observation.state"}
    assert "declares state" in cli("fit-norm", root, "--for", "lerobot", "--drop", "obs/state").err


@pytest.mark.parametrize("options", [{}, {"action_keys": "action.right,action.left"}])
def test_lerobot_gets_the_parts_of_a_joined_action(stored, options):
    columns = {"action.left": uniform(9, 2), "action.right": uniform(9, 3, seed=1)}
    root = write_features(**columns)
    of_source = epistore.fit_norm(root, trainer="lerobot", **options)
    of_store = epistore.fit_norm(stored(root, **options).path, trainer="lerobot")
    for fitted in (of_source, of_store):
        for key, values in columns.items():
            assert fitted.document[key]["max"] == values.max(0).tolist()


@pytest.mark.parametrize(("unit", "farthest"), [("m", 4.095), ("mm", 4095)])
def test_lerobot_depth_is_in_the_features_unit(cli, unit, farthest):
    root = write_lerobot(Path("set"), [{"action": uniform(3, 4)}], video=True)
    with av.open(str(next(root.rglob("*.mp4"))), "w") as container:
        stream = container.add_stream("libx265", 30, options={"x265-params": "lossless=1:log-level=none"})
        stream.height, stream.width, stream.pix_fmt = 32, 32, "gray12le"
        for code in (1000, 2000, 4095):
            frame = av.VideoFrame(32, 32, "gray12le")
            frame.planes[0].update(np.full(frame.planes[0].buffer_size // 2, code, np.uint16))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    spacing = {"video.depth_min": 0, "video.depth_max": 4.095, "video.shift": 0, "video.use_log": False}
    info = {"is_depth_map": True, "depth_unit": unit, "video.pix_fmt": "gray12le", **spacing}
    declare(root, {CAMERA: {"dtype": "video", "shape": [32, 32, 1], "info": info}})
    assert cli("fit-norm", root, "--for", "lerobot", "--image-stats").json[CAMERA]["max"] == [[[farthest]]]


def test_gr00t_gets_the_fingerprints_of_the_export(cli, stored):
    path = stored([{"obs": uniform(9, 2), "action": uniform(9, 7).astype(np.float32)}]).path
    assert "fit on the export" in cli("fit-norm", path, "--for", "gr00t").err
    cli("export", path, "--to", "lerobot", "-o", "set")
    run = cli("fit-norm", "set", "--for", "gr00t")
    digest = hashlib.sha256(b'{"dtype":"float32","feature":"action","shape":[7]}').hexdigest()
    assert run.json["__fingerprints__"]["action"] == f"sha256:{digest}"
    assert run.json["__fingerprints__"].keys() == {"action", "observation.state", "timestamp"}
    assert "Warning" not in run.err
    assert "__fingerprints__" not in cli("fit-norm", "set", "--for", "gr00t", "--convention", "plain").json
    assert "computes that file again" in cli("fit-norm", "set", "--for", "gr00t", "--horizon", 2).err

    widened = cli("fit-norm", "set", "--for", "gr00t", "--rotation-6d")
    assert "action" not in widened.json["__fingerprints__"]
    assert "declares another shape" in widened.err


def test_eight_bit_depth_is_not_scaled_as_a_colour(stored):
    store = stored([{"obs/depth": np.full((3, 16, 16), 200, np.uint8), "action": uniform(3, 2)}])
    document = epistore.fit_norm(store.path, trainer="lerobot", image_stats=True).document
    assert document["observation.images.depth"]["max"] == [[[200]]]
