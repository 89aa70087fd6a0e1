"""Sources on the hub. Their files go to huggingface_hub's cache, and the scratch folder links to them."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from epistore.schemas.errors import DataError
from epistore.schemas.progress import Progress
from epistore.schemas.recipe import Recipe
from epistore.store.remote.client import Entry
from epistore.store.remote.location import Remote

Objects = Mapping[Remote, Entry]
_DOWNLOADS_AT_ONCE = 8


def is_lerobot(url: Remote, objects: Objects, recipe: Recipe) -> bool:
    return url.is_hub and url / "meta/info.json" in objects and recipe.format in (None, "lerobot")


@dataclass(frozen=True)
class HubFetcher:
    """`path_of` tells where a file belongs. With `copies`, it is there for machines that lack the cache."""

    path_of: Callable[[Remote], Path]
    copies: bool
    progress: Progress

    def fetch(self, objects: Objects) -> None:
        if not objects:
            return
        paths = {url: self.path_of(url) for url in objects}
        self.progress.start("Downloading", sum(size for size, _ in objects.values()), "bytes")
        linked: set[Path] = set()
        with ThreadPool(_DOWNLOADS_AT_ONCE) as pool:  # whose threads do not hold up an interrupt
            for url, cached in pool.imap_unordered(_cached, objects):
                paths[url].parent.mkdir(parents=True, exist_ok=True)
                paths[url].unlink(missing_ok=True)
                if self.copies or cached in linked:  # two links to equal bytes would pass for one file
                    shutil.copy2(cached, paths[url])
                else:
                    paths[url].symlink_to(cached)
                linked.add(cached)
                self.progress.advance(objects[url][0])

    def fetch_lerobot(self, root: Remote, objects: Objects, recipe: Recipe) -> None:
        """`meta/` first, and then only the tables and videos that the recipe needs."""
        from epistore.converters.formats.lerobot.partial import needed_files

        urls = {url.key.removeprefix(root.key).lstrip("/"): url for url in objects}
        self.fetch({url: objects[url] for name, url in urls.items() if name.startswith("meta/")})
        try:
            needed = needed_files(self.path_of(root), recipe, urls)
        except DataError as error:
            raise error.at(file=root) from None
        self.fetch({urls[name]: objects[urls[name]] for name in needed})


def _cached(url: Remote) -> tuple[Remote, Path]:
    return url, url.ask("cached").resolve()
