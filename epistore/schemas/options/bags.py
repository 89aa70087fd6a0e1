"""The options of ROS bags and MCAP files."""

from epistore.schemas.options.base import Options, option
from epistore.schemas.options.timed import TimedOptions


class TopicOptions(Options):
    title = "ROS bags and MCAP"

    split_topic: str | None = option(None, "Cut episodes at the messages of this topic.", "TOPIC")
    task_topic: str | None = option(None, "Take the task from this topic's text.", "TOPIC")
    msg_dir: str | None = option(None, "A folder of .msg files that the bag lacks.", "DIR", is_path=True)


class BagOptions(TimedOptions, TopicOptions):
    """All that a bag takes."""
