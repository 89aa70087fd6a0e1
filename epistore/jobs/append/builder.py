"""Building a store's successor in the staging area, from its files and the new episodes."""

import os
from pathlib import Path

from msgspec.structs import replace

from epistore.jobs.append.doubles import check_not_stored
from epistore.jobs.append.growing import grown
from epistore.jobs.append.ledger import Ledger
from epistore.jobs.append.plan import AppendPlan, plan_append
from epistore.jobs.append.regrown import Taken, without_stored
from epistore.jobs.convert.builder import Builder
from epistore.jobs.convert.commit import commit
from epistore.jobs.convert.plan import Plan
from epistore.jobs.convert.reuse.identity import Conversion
from epistore.jobs.convert.write import Outcome
from epistore.jobs.executors.local import Executor
from epistore.jobs.inputs.downloads import Mirror
from epistore.jobs.inputs.opening import Found
from epistore.schemas.manifest import Append, Manifest
from epistore.schemas.progress import Progress
from epistore.schemas.source import Source
from epistore.schemas.stats import Stats
from epistore.store.arrays.chunks import StoredFile
from epistore.store.arrays.tree import TreeWriter
from epistore.store.paths import INTEGRITY, TOP_LEVEL
from epistore.store.remote.location import Location
from epistore.store.writing import retired
from epistore.store.writing.staging import Staging


class Appender(Builder):
    """Builds as a conversion does, with the store's episodes before the scanned ones."""

    def __init__(
        self,
        scanned: Source,
        found: Found,
        mirror: Mirror,
        executor: Executor,
        progress: Progress,
        *,
        ledger: Ledger,
        taken: Taken,
        keep_stats: bool,
    ) -> None:
        super().__init__(scanned, found, mirror, executor, progress)
        self._ledger, self._store, self._keep_stats = ledger, ledger.store, keep_stats
        self._taken = taken
        self.reused: list[StoredFile] = []

    def _plan(self, source: Source, root: Location) -> Plan:
        new = without_stored(self._store, source, self._taken)
        check_not_stored(self._store, new)
        return plan_append(self._store, grown(self._store, new), new, root)

    def _record(self, job: Conversion | None, stage: Staging) -> Conversion:
        return self._ledger.after(job)

    def _reuse(self, plan: Plan) -> list[Outcome]:
        """Their checksums are taken over too, so that no damage is hidden."""
        assert isinstance(plan, AppendPlan)
        assert isinstance(plan.root, Path)
        outcomes = list(plan.reusable())
        self.reused = [file for outcome in outcomes for chunk in outcome.chunks for file in chunk.files]
        for name, size, _ in self.reused:
            self._store.files.check_size(name, self._size_of(name), size)
            retired.link(self._ledger.root / name, plan.root / name)
        return outcomes

    def _size_of(self, name: str) -> int:
        try:
            return int((self._ledger.root / name).stat().st_size)
        except FileNotFoundError:
            raise self._store.files.damaged(name, "is missing") from None

    def _commit(self, tree: TreeWriter, stage: Staging, manifest: Manifest, stats: Stats) -> None:
        store = self._store
        manifest = self._after(store.manifest, manifest)
        sets = {name: store.stats(name) for name in store.stats_names}
        if not self._keep_stats:
            sets["default"] = stats
        self._keep_other_files(stage.root, [append.earlier_id for append in manifest.appends or ()])
        commit(tree, stage, manifest, sets)

    def _after(self, old: Manifest, new: Manifest) -> Manifest:
        """`new` tells only of the new episodes, and the store keeps what was said of all."""
        append = Append(old.episodes, old.store_id, self._found.recipe.skip_bad)
        notes = [f"From episode {old.episodes:,} on: {note}" for note in new.notes if note not in old.notes]
        return replace(
            new,
            obs_keys=old.obs_keys,
            left_out=sorted({*old.left_out, *new.left_out}),
            notes=old.notes + notes,
            skipped=old.skipped + [own for own in new.skipped if own not in old.skipped],
            findings=old.findings + [own for own in new.findings if own not in old.findings],
            appends=[*(old.appends or ()), append],
        )

    def _keep_other_files(self, root: Path, ids: list[str]) -> None:
        """Those that open readers need, and those that the user has put into the store."""
        old, reused = self._ledger.root, {file.name for file in self.reused}
        replaced = []
        for folder, folders, files in os.walk(old):
            if Path(folder) == old / INTEGRITY:
                folders.clear()
            links = [name for name in folders if Path(folder, name).is_symlink()]
            for path in (Path(folder, name).relative_to(old) for name in (*files, *links)):
                if path.parts[0] not in TOP_LEVEL:
                    retired.link(old / path, root / path)
                elif str(path) not in reused:
                    replaced.append(str(path))
        retired.retire(old, root, ids, replaced)
