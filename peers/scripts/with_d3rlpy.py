import d3rlpy
import h5py
import numpy as np
from entry import main

GAMMA = 0.9


def load(path, n_step):
    """As `d3rlpy.datasets.get_d4rl` loads the arrays of a file."""
    with h5py.File(path) as file:
        arrays = {
            key: file[key][:] for key in ("observations", "actions", "rewards", "terminals", "timeouts")
        }
    picker = d3rlpy.dataset.MultiStepTransitionPicker(int(n_step), GAMMA) if int(n_step) > 1 else None
    return d3rlpy.dataset.MDPDataset(**arrays, transition_picker=picker)


def read(path, n_step):
    data = load(path, n_step)
    transitions = [data.transition_picker(*data.buffer[index]) for index in range(data.transition_count)]
    keys = ("observation", "action", "reward", "next_observation", "terminal", "interval")
    found = {key: np.array([getattr(transition, key) for transition in transitions]) for key in keys}
    return found | {"action_space": data.dataset_info.action_space.name}


def sample(path, n_step, batch_size):
    data = load(path, n_step)
    return iter(lambda: data.sample_transition_batch(int(batch_size)), None)


main(globals())
