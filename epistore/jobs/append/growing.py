"""A store's episodes and the new ones, as one source."""

from typing import Self

from epistore.jobs.append.splits import new_splits
from epistore.jobs.domains import domain_of
from epistore.jobs.inputs.joining.joined import join
from epistore.jobs.transforms.base import Forwarding
from epistore.jobs.transforms.frame_rates import WarnOfMixedRates
from epistore.schemas.episodes import UNFINISHED
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints, without_returns
from epistore.schemas.recipe import Recipe
from epistore.schemas.source import Account, Source
from epistore.store.reader import Store


def followed_by(old: Source, new: Source, store: Store) -> Source:
    """`old` and then `new`, whose episodes are split as `store` wants. Its account is that of `new`."""
    later = Forwarding(new)
    later.episodes = new.episodes.replace(splits=new_splits(store, new))
    account = Account()
    account.extend(later.account)
    account.findings = [finding for finding in account.findings if finding.kind != "unsplit"]
    return _joined(old, later, account)


def beside_store(store: Store, new: Source) -> Source:
    """The episodes of both in the same dtypes and columns, so that they can be compared."""
    return _joined(_Stored(store), new, Account())


def _joined(old: Source, new: Source, account: Account) -> Source:
    try:
        return join([old, new], Recipe(), account)
    except DataError as error:
        remedy = (
            "Append only recordings like the store's. Others can have a store of their own, for a Mixture."
        )
        raise DataError(
            "the new sources do not have the store's fields.", remedy, details=error.details
        ) from None


def grown(store: Store, new: Source) -> Source:
    """What `store` is to hold. Each camera has the coding that it has there, and so keeps its encoding."""
    old = _Stored(store)
    result = Forwarding(WarnOfMixedRates()(followed_by(old, new, store)))
    result.fields = {name: own.replace(coding=old.fields[name].coding) for name, own in result.fields.items()}
    domain_of(result).check(result)
    if "train" in result.episodes.splits and "train" not in store.episodes.splits:
        remedy = "To split all episodes, convert the store with --val-ratio."
        result.account.warn(
            "unsplit", f"'train' has only new episodes: the store had no such split. {remedy}"
        )
    if store.manifest.recipe.join_files and store.episodes.endings[-1] == UNFINISHED:
        result.account.note(
            "--join-files does not continue the store's last episode, which stays unfinished."
        )
    return result


class _Stored(Forwarding):
    """A store without the returns, which are computed anew."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._label = store.label
        self.fields = without_returns(store.fields)

    @property
    def label(self) -> str:
        return self._label

    def take_episodes(self, chosen: Ints) -> Self:
        return super().take_episodes(chosen)
