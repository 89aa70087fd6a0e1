"""What the commands do differently for conversations and gamepad recordings, which they need not know."""

from epistore.jobs.domains.base import Domain
from epistore.jobs.domains.conversations import Conversations
from epistore.jobs.domains.gamepad import Gamepad
from epistore.schemas.source import Source


def domain_of(source: Source) -> Domain:
    """The first domain that knows a source as its own."""
    return next(domain for domain in (Conversations(), Gamepad(), Domain()) if domain.has(source))
