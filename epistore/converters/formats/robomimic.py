"""robomimic's HDF5 layout, which robosuite, Isaac Lab, MimicGen, RoboCasa and LIBERO share."""

import contextlib
import re
from functools import partial
from pathlib import Path

import h5py

from epistore.converters.assembly.keys.naming import mapped, rename
from epistore.converters.assembly.trees.hdf5_groups import GroupScan, Listed
from epistore.converters.containers.arrays import hdf5
from epistore.converters.containers.arrays.hdf5_storage import file_of, open_member
from epistore.converters.containers.values import text_of
from epistore.schemas.errors import DataError
from epistore.schemas.fields import TEXT
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Origin, ScanContext, Source
from epistore.schemas.wording import listing, natural_key

_NAMES = {"actions": "action", "rewards": "reward", "dones": "done", "obs": "obs", "next_obs": "next_obs"}
_DEMO = re.compile(r"demo_?\d+")
_UPSIDE_DOWN = (
    "The frames are upside down (macros_image_convention is 'opengl'), and are stored so, as the simulator "
    "gives them to a policy. For a pretrained vision model, add --flip vertical, and flip them alike in "
    "evaluation."
)


def detect(path: Path) -> bool:
    """Whether it has a group `data` with demos, or an empty or broken one for `scan` to explain."""
    if "data" not in hdf5.top_level(path):
        return False
    with contextlib.suppress(DataError), hdf5.translated_errors(), hdf5.open_file(path) as file:
        if not isinstance(data := file["data"], h5py.Group):
            return False
        names = hdf5.members(data.id)
        return not names or any(_is_demo(data, name) for name in names)
    return True


def _is_demo(data: h5py.Group, name: str) -> bool:
    if _DEMO.fullmatch(name):
        return True
    return isinstance(data.get(hdf5.encode(name)), h5py.Group) and hdf5.encode(f"{name}/actions") in data.id


def scan(path: Path, context: ScanContext) -> Source:
    file, recipe = hdf5.LazyFile(path), context.recipe
    with contextlib.closing(file), hdf5.translated_errors():
        root, groups = file.root, GroupScan(str(path), file, context, partial(_names, recipe=recipe))
        for name in {"data", "mask"}.intersection(hdf5.members(root.id)):  # either may be a link
            groups.account.companions |= file.others([file_of(open_member(root.id, name.encode()))])
        if not isinstance(data := root.get("data"), h5py.Group):
            raise DataError(
                f"expected a group 'data' with demo_0, demo_1, ..., but the file holds: {listing(root)}.",
                "Check that it is the right file. docs/formats.md lists the layouts that epistore reads.",
            )
        members = sorted(hdf5.members(data.id), key=natural_key)
        masks = _masks(str(path), file, set(members), recipe, groups.account)
        others = [name for name in hdf5.members(root.id) if name not in ("data", "mask")]
        chosen = masks.get(recipe.filter_key or "")  # demos outside it need not be sound
        demos = []
        for name in members:
            is_wanted = not chosen or name in chosen
            if _is_demo(data, name):
                demos.append(Listed(name, f"data/{name}", wanted=is_wanted))
            elif is_wanted:
                others.append(f"data/{name}")
        groups.add(demos)
        groups.leave_out(others)
        origin = Origin(str(path), "robomimic", metadata=file.attributes() | file.attributes("data"))
        source = groups.source(origin, masks, "demos")
    has_cameras = any(field.kind == "image" for field in source.fields.values())
    is_turned = recipe.flip == "vertical" or recipe.rotate
    if has_cameras and not is_turned and origin.metadata.get("macros_image_convention") == "opengl":
        source.account.note(_UPSIDE_DOWN)
    return source


def _names(paths: list[str], recipe: Recipe) -> dict[str, str]:
    return {p: mapped(p, recipe.mapping) or rename(p, _NAMES.get(p.partition("/")[0])) for p in paths}


def _masks(
    label: str, file: hdf5.LazyFile, demos: set[str], recipe: Recipe, account: Account
) -> dict[str, set[str]]:
    group, masks = file.root.get("mask"), {}
    for node in file.walk(group.id) if isinstance(group, h5py.Group) else ():
        account.companions |= file.others(node.files)
        if node.dtype is None:
            continue
        empty = node.shape is None or 0 in node.shape
        listed = [] if empty else file.read(f"mask/{node.path}", None).ravel().tolist()
        masks[node.path] = set(map(text_of, listed))
        if len(masks[node.path]) < len(listed) and node.dtype == TEXT:
            account.note(f"Mask '{node.path}' lists a demo twice; its split holds it once.")
        if absent := sorted(masks[node.path] - demos, key=natural_key):
            error = DataError(
                f"mask '{node.path}' names {listing(absent)}, which the file lacks.",
                "Mend the mask, or add --skip-bad to go on with the demos that are there.",
                file=label,
                episode=absent[0] if len(absent) == 1 or not recipe.skip_bad else listing(absent),
            )
            account.skip_or_raise(error, recipe)
            masks[node.path] &= demos
    return masks
