"""A conversation's messages, each with its piece of the text, its tokens and its share of the loss."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from epistore.prep.chat.messages import MEND
from epistore.prep.chat.rendering.encoding import Edge, Encoder
from epistore.prep.chat.rendering.layouts import Layout, lay_out
from epistore.prep.chat.rendering.templates import Template
from epistore.schemas.chat import SPANS, Message, TaskSpec, trained
from epistore.schemas.errors import DataError
from epistore.schemas.fields import Ints

_KEPT = 32
_prepared: dict[tuple[int, str | None, str], tuple[Template, Encoder]] = {}


class Renderer:
    """For one row. The sides of a pair share the tokens of their prompt."""

    def __init__(
        self, tokenizer: Any, spec: TaskSpec, tools: list[Any] | None, variables: Any = None
    ) -> None:
        """`variables` are the row's own for the template."""
        if not isinstance(variables, Mapping | None):
            cause = f"expected an object, but found {variables!r:.60}."
            raise DataError(cause, MEND, field="chat_template_kwargs")
        own = {str(key): value for key, value in (variables or {}).items() if value is not None}
        self._template, self._encoder = _prepare(tokenizer, tools, {**(spec.template_kwargs or {}), **own})
        self._tokenizer, self._spec, self._tools = tokenizer, spec, tools
        self._known: dict[str, Ints] = {}
        self.notes: set[str] = set()

    def log(
        self, messages: list[Message], generation_prompt: bool = False, chosen: list[bool] | None = None
    ) -> list[Message]:
        """The messages, with their pieces as `content`, and `token_ids`.

        `chosen` tells which to train on. A message gets `loss_spans` if its role alone would give others.
        """
        layout = lay_out(self._template, messages, self._tools, generation_prompt)
        self.notes |= layout.notes
        text, cuts, marked, _ = self._with_bos_and_eos(layout, generation_prompt)
        starts = [Edge(cut, m["role"] == "assistant") for cut, m in zip(cuts, messages, strict=True)]
        spans = [[(Edge(start, True), Edge(stop, False)) for start, stop in own] for own in marked]
        edges = [*starts, *(edge for own in spans for span in own for edge in span)]
        seams = cuts if self._spec.tokenize == "pieces" else self._encoder.seams(text, cuts[1:])
        ids, counts = self._encoder.encode(text, seams, edges, self._known)
        firsts = [*accumulate((counts[edge] for edge in starts), max), len(ids)]
        ends = [*cuts[1:], len(text)]
        usual = trained(messages)
        log = []
        for n, is_chosen in enumerate(usual if chosen is None else chosen):
            first, size = firsts[n], firsts[n + 1] - firsts[n]
            message = messages[n] | {
                "content": text[cuts[n] : ends[n]],
                "token_ids": ids[first : first + size],
            }
            own = [[max(counts[a] - first, 0), min(counts[b] - first, size)] for a, b in spans[n]]
            if not is_chosen:
                own = []
            elif not own or self._spec.train_on == "all":
                own = [[0, size]]
            by_role = [[0, size]] if usual[n] else []
            log.append(message if own == by_role else message | {SPANS: own})
        return log

    def _with_bos_and_eos(self, layout: Layout, generation_prompt: bool) -> Layout:
        """An EOS that is added after a marked answer is trained on, as it is after any other."""
        text, cuts, marked, notes = layout
        bos, eos = (getattr(self._tokenizer, name, None) or "" for name in ("bos_token", "eos_token"))
        if self._spec.add_eos is not False and eos and not generation_prompt:
            text = text[: cuts[-1]] + text[cuts[-1] :].rstrip("\n")
            last = [(start, min(stop, len(text))) for start, stop in marked[-1] if start < len(text)]
            if not text[cuts[-1] :].rstrip().endswith(eos):
                if last:
                    start = last.pop()[0] if last[-1][1] == len(text) else len(text)
                    last.append((start, len(text) + len(eos)))
                text += eos
            marked = [*marked[:-1], last]
        if self._spec.add_bos is not False and not text.startswith(bos):
            text, cuts = bos + text, [0, *(cut + len(bos) for cut in cuts[1:])]
            marked = [[(start + len(bos), stop + len(bos)) for start, stop in own] for own in marked]
        return Layout(text, cuts, marked, notes)


def _prepare(tokenizer: Any, tools: list[Any] | None, variables: dict[str, Any]) -> tuple[Template, Encoder]:
    """Kept between rows. An entry holds its tokenizer, whose id therefore stays its own."""
    source = getattr(tokenizer, "chat_template", None)
    if isinstance(source, dict):  # named templates, of which one may be for tools
        source = source.get("tool_use" if tools and "tool_use" in source else "default")
    key = id(tokenizer), source, repr(variables)
    if (found := _prepared.get(key)) is None:
        if len(_prepared) >= _KEPT:
            _prepared.clear()
        encoders = (encoder for template, encoder in _prepared.values() if template.tokenizer is tokenizer)
        encoder = next(encoders, None) or Encoder(tokenizer)
        found = _prepared[key] = Template(tokenizer, source, variables), encoder
    return found
