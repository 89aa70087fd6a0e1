"""Each real dataset goes to a batch as it would for a new user: by the advice and the lines that are printed.

The tests of each format compare the values. These check that nothing else needs to be known.
"""

import shlex

import pytest

ONE_EPISODE = "--episodes 0"  # of the two datasets that take seconds
AT_ONCE = {
    "d4rl/maze2d-umaze": 2,
    "frames/donkey-tub": 2,
    "frames/mariokart": 5,
    f"dp-zarr/pusht {ONE_EPISODE}": 2,
    f"lerobot/v20-gr00t-picknplace {ONE_EPISODE}": 44,
    "lerobot/v30-rebot": 7,
    "logs/imitation-cartpole": 1,
    "logs/rlds-builder-episodes": 10,
    "logs/rllib-samplebatch": 1,
    "logs/sb2-expert-cartpole": 1,
    "maniskill/rl-boilerplate": 8,
    "pickle/cs285-hopper": 3,
    "pickle/imitation-pendulum": 1,
    "rlds/bridge": 7,
    "rlds/generated-array-record": 7,
    "rlds/generated-dict-actions": 7,
    "rlds/generated-feature-kinds": 7,
    "robomimic/bctraj-mask": 7,
    "robomimic/franka-reaching": 7,
    "robomimic/isaaclab-stack-mimic": 7,
    "robomimic/robosuite-lift-v14": 7,
    "tables/rllib-cartpole": 1,
}
BY_THE_OFFER = {
    "bags/turtlesim": 6,
    "gamepad/tensorkart": 25,
    "lerobot/v21-g1-partial --drop obs/cam_high": 26,
    "pickle/dt-minigrid": 1,
    "robomimic/dagger-aggr": 7,
}
# Bags with no command, and what a user who knows the recording makes of the advice
BY_NAMING_THE_ACTION = {
    "bags/camera-pose-imu": ("--action-keys /Rig", 7),
    "bags/pose-imu-db3": ("--action-keys /pose", 7),
}
CHATS = ["chat/llama-factory", "chat/openai-cookbook", "chat/torchtune", "chat-rows"]

pytestmark = pytest.mark.filterwarnings("ignore:No window from")


@pytest.fixture
def convert(cli, shared):
    def run(words, status=0, output="a.zarr"):
        folder, *flags = words.split()
        return cli("convert", shared / folder, "-o", output, "--workers", 1, *flags, status=status)

    return run


def pasted(run):
    """The names that the summary's last lines make."""
    exec(run.out.rpartition("\n\n")[2], names := {})
    return names


def action_width(run):
    batch = next(iter(pasted(run)["loader"]))
    actions = batch["action"] if "action" in batch else batch["actions"]
    assert actions.isfinite().all()
    return actions.shape[-1]


def followed(cli, failed):
    return cli(*shlex.split(failed.err.splitlines()[-1])[1:])


@pytest.mark.parametrize("words", AT_ONCE)
def test_with_no_flags(convert, words):
    assert action_width(convert(words)) == AT_ONCE[words]


@pytest.mark.parametrize("words", BY_THE_OFFER)
def test_by_the_command_that_the_error_offers(cli, convert, words):
    assert action_width(followed(cli, convert(words, status=1))) == BY_THE_OFFER[words]


@pytest.mark.parametrize("folder", BY_NAMING_THE_ACTION)
def test_by_the_flag_that_the_warning_names(convert, folder):
    flags, width = BY_NAMING_THE_ACTION[folder]
    assert "Name one with --action-keys" in convert(folder, output="first.zarr").text
    assert action_width(convert(f"{folder} {flags}")) == width


@pytest.mark.parametrize("folder", CHATS)
def test_conversations_by_the_tokenizer_that_the_error_names(convert, folder):
    assert "--tokenizer bytes" in convert(folder, status=2).err
    batch = next(iter(pasted(convert(f"{folder} --tokenizer bytes"))["loader"]))
    assert batch["input_ids"].any()


def test_desktop_events_by_the_flag_that_the_error_names(convert):
    assert "--map /topic.path=FIELD" in convert("bags/desktop-json-mcap", status=1).err
    run = convert("bags/desktop-json-mcap --map mouse.x=action/x --map mouse.y=action/y")
    # The screen's video is not in the bag, and the mouse counts pixels.
    with pytest.warns(match="names no observation|are whole numbers"):
        assert action_width(run) == 2


def test_bags_of_cameras_alone_give_an_episode(cli, convert):
    assert pasted(convert("bags/ros1-mcap", output="b.zarr"))["episode"]["obs/dvs_image_raw"].shape == (
        3,
        260,
        346,
    )
    depth = pasted(followed(cli, convert("bags/realsense", status=1)))["episode"]
    assert depth["obs/device_0_sensor_0_Depth_0_image_data"].shape == (6, 480, 640)
