"""The transforms that a recipe asks for, in the order in which they apply."""

from collections.abc import Iterator

from epistore.jobs.domains import domain_of
from epistore.jobs.transforms import actions, cameras, fields, frame_rates, idle
from epistore.jobs.transforms.base import Forwarding, Transform
from epistore.jobs.transforms.columns.select import SelectColumns
from epistore.jobs.transforms.episodes import filters, splits
from epistore.jobs.transforms.episodes.flagged import DropFindings
from epistore.jobs.transforms.episodes.unreadable import FindUnreadable, SkipUnreadable
from epistore.jobs.transforms.next_actions import TakeActionsFromNext
from epistore.jobs.transforms.steps.listed import ApplyEdits
from epistore.jobs.transforms.steps.resample import Resample
from epistore.jobs.transforms.steps.shift import Shift
from epistore.jobs.transforms.steps.tasks import FillTasks
from epistore.schemas.edits import EditsFile
from epistore.schemas.errors import DataError
from epistore.schemas.options.edits import field_selections, field_shifts
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Source


def apply_recipe(
    source: Source, recipe: Recipe, find_unreadable: FindUnreadable, function: Transform | None = None
) -> Source:
    """A scanned source with the episodes, fields and splits that the recipe wants.

    `function` stands for `transform=`, of which a recipe holds only the name.
    """
    choosing, editing = _on_episodes(recipe, find_unreadable), _on_steps(recipe, source)
    for transform in (*choosing, *editing, *_on_fields(recipe, function), *_on_splits(recipe)):
        source = transform(source)
    return source


def _on_episodes(recipe: Recipe, find_unreadable: FindUnreadable) -> Iterator[Transform]:
    """`--episodes` takes the numbers that `inspect` shows, so it comes before all that removes episodes."""
    yield fields.CheckNames(recipe)
    if recipe.episodes or recipe.exclude:
        yield filters.KeepListed(recipe.episodes, recipe.exclude)
    if recipe.min_length is not None:
        yield filters.KeepLong(recipe.min_length)
    if recipe.skip_bad:  # before the first transform that reads values
        yield SkipUnreadable(find_unreadable)
    if recipe.min_return is not None:
        yield filters.KeepRewarded(recipe.min_return)
    if recipe.only_successful:
        yield filters.KeepSuccessful()
    if recipe.filter_key is not None:
        yield filters.KeepSplit(recipe.filter_key)
    if recipe.drop_idle is not None:
        yield idle.DropIdle(recipe.drop_idle)
    yield _require_steps
    yield actions.JoinActions(recipe.action_keys, recipe.keeps)  # findings and edits look at the action
    if kinds := tuple(kind for kind in recipe.drop_findings if kind != "too_short"):
        yield DropFindings(kinds, recipe)


def _on_steps(recipe: Recipe, scanned: Source) -> Iterator[Transform]:
    if isinstance(recipe.edits, EditsFile):  # `find_sources` has read it
        yield ApplyEdits(recipe.edits, scanned)
    if recipe.task is not None:
        yield FillTasks(recipe.task)
    if recipe.shift:
        yield Shift(field_shifts(recipe.shift))
    if recipe.trim_idle:
        yield idle.TrimIdle()
    if recipe.resample is not None:
        yield Resample(recipe.resample, recipe.fps, recipe.sum_actions)
    if "too_short" in recipe.drop_findings:  # the edits above may have made an episode so
        yield DropFindings(("too_short",), recipe)
    yield frame_rates.WarnOfMixedRates()


def _on_fields(recipe: Recipe, function: Transform | None) -> Iterator[Transform]:
    if recipe.select:
        yield SelectColumns(field_selections(recipe.select), bool(recipe.action_keys))
    if recipe.action_from_next:
        yield TakeActionsFromNext()
    if recipe.rotation_6d:
        yield actions.RotationsTo6d(recipe.quaternion_order)
    if recipe.rotate or recipe.flip:  # first, so that --resize gives the final height and width
        yield cameras.Turn(recipe.rotate or 0, recipe.flip)
    if recipe.resize:
        yield cameras.Resize(recipe.resize, recipe.fit)
    if recipe.bgr:
        yield cameras.SwapChannels(() if recipe.bgr is True else recipe.bgr)
    if function is not None:
        yield function
    yield fields.ArrangeFields()
    yield _check_domain
    if not recipe.obs_keys:
        yield fields.NoteDefaultObservations()
        yield fields.NoteEarlierObservation()


def _on_splits(recipe: Recipe) -> Iterator[Transform]:
    if recipe.val_ratio is None:
        yield splits.WarnOfUnsplit()
    else:
        yield splits.DrawSplits(recipe.val_ratio, recipe.seed, joins_pieces=recipe.transform is not None)


def _require_steps(source: Source) -> Source:
    if not source.episodes.steps:
        reasons = [skipped.reason for skipped in source.account.skipped[:3]]
        raise DataError(
            "no episode has any steps.",
            "Check the recording, and the filters.",
            details=reasons,
            leaves_nothing=True,
        )
    return source


def _check_domain(source: Source) -> Source:
    result = Forwarding(source)
    result.account.notes += domain_of(source).check(source)
    return result
