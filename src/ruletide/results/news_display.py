"""Stories as sentences in plain words, for a shop's owner."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.text import Text

from ruletide.model.event import Item
from ruletide.model.story import Story
from ruletide.results.findings_display import format_ratio, format_side
from ruletide.results.text_table import (
    TextColumn,
    TextTable,
    encodable,
    printable,
    wrapping_column,
)
from ruletide.results.wording import format_time

_KIND_STYLES = {"rose": "green", "fell": "red", "linked": "cyan", "unlinked": "yellow"}
#: A story's further items are named up to this many characters, and the rest are counted.
_MAX_OTHERS_WIDTH = 70
_MIN_SENTENCE_WIDTH = 20


class DiaryEntry(NamedTuple):
    """A rich renderable: a date, and beside it a sentence for each story, and then any notes."""

    when: str
    stories: Sequence[Story]
    notes: Sequence[str] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        margin = Text.assemble((encodable(printable(self.when), options), "bold"), "  ")
        width = max(options.max_width - margin.cell_len, _MIN_SENTENCE_WIDTH)
        parts = [(_KIND_STYLES.get(each.kind, ""), sentence_parts(each)) for each in self.stories]
        for style, texts in (*parts, *(("dim", (note, "")) for note in self.notes)):
            lead, rest = (encodable(printable(each), options) for each in texts)
            text = Text.assemble((lead, style), rest)
            for line in text.wrap(console, width):
                line.rstrip()
                yield Text.assemble(margin, line, no_wrap=True, overflow="ignore")
                margin = Text(" " * margin.cell_len)


def stories_table(stories: Sequence[Story]) -> Group:
    """Return a table with each story's kind and sentence, and its date if it has one."""
    if not stories:
        return Group(Text("There are no stories."))
    starts = [each.since + 1 if isinstance(each.since, int) else each.since for each in stories]
    dates = TextColumn("since", [format_moment(at) if at else "" for at in starts], left=True)
    kinds = TextColumn("kind", [each.kind for each in stories], left=True, styles=_KIND_STYLES)
    sentences = wrapping_column("story", map(sentence, stories))
    return Group(TextTable(*[dates] * any(starts), kinds, sentences))


def sentence(story: Story) -> str:
    """Return what a story says, with the counts that were tested."""
    return "".join(sentence_parts(story))


def format_moment(moment: datetime | int) -> str:
    """Format a time, which at midnight is only a date, or the number of a sale."""
    if isinstance(moment, int):
        return f"sale {moment:,}"
    return format_time(moment).removesuffix(" 00:00")


def sentence_parts(story: Story) -> tuple[str, str]:
    """Return what happened to the story's first item or pair, and then the rest of the sentence."""
    kind = story.was or story.kind
    is_link, is_up = kind in ("linked", "unlinked"), kind in ("rose", "linked")
    n_named, more = 1 + is_link, "more" if is_up else "less"
    subject = " and ".join(format_side([item], "and") for item in story.items[:n_named])
    verb = "go together" if is_link else "sells"
    if story.kind != "ended":
        lead = f"{subject} {verb} {more}" + " here than in the rest" * (story.since is None)
    elif story.lasted:
        lead = f"{subject} still {verb} {more}, which is the new usual"
    elif is_link:
        lead = f"{subject} are back to usual, after going together {more}"
    else:
        lead = f"{subject} is back to usual, after selling {more}"
    rest = f": {_counts(story, is_link, is_up)}."
    if others := story.items[n_named:]:
        rest += f" {'With them' if is_link else 'Likewise'}: {_shortened(others)}."
    return lead, rest


def _counts(story: Story, is_link: bool, is_up: bool) -> str:
    """Return the counts of both stretches, as the plainest share that moves as the story says."""
    after, before = story.after, story.before
    is_over = story.kind == "ended" and not story.lasted
    word = "against" if is_over or story.since is None else "up from" if is_up else "down from"
    word, end = f", {word} {before.count:,}", " before" * is_over

    def agrees(total_after: float, total_before: float) -> bool:
        gain = after.count / max(total_after, 1) - before.count / max(total_before, 1)
        return is_over or (gain > 0 if is_up else gain < 0)

    if is_link and after.item_counts and before.item_counts:
        for at, (now, then) in enumerate(zip(after.item_counts, before.item_counts, strict=True)):
            if agrees(now, then):
                first, second = (format_side([story.items[i]], "and") for i in (at, 1 - at))
                share = f"{after.count:,} of the {now:,} baskets with {first}"
                return f"{second} is in {share}{word} of {then:,}{end}"
    if is_link:
        now_by_chance, then_by_chance = (format_ratio(c.expected or 0) for c in (after, before))
        share = f"{after.count:,} baskets where chance gives {now_by_chance}"
        return f"both in {share}, against {before.count:,} where it gave {then_by_chance}"
    if agrees(after.n_baskets, before.n_baskets):
        return (
            f"in {after.count:,} of {after.n_baskets:,} baskets{word} of {before.n_baskets:,}{end}"
        )
    return f"{after.count:,} of the {after.n_lines:,} items in baskets{word} of {before.n_lines:,}"


def _shortened(items: Sequence[Item]) -> str:
    """Name the first items, and count the rest unless there is only one."""
    names = [format_side(items[:1], "and")]
    for item in items[1:]:
        name = format_side([item], "and")
        if len(items) - len(names) > 1 and cell_len(", ".join([*names, name])) > _MAX_OTHERS_WIDTH:
            return f"{', '.join(names)} and {len(items) - len(names):,} more"
        names.append(name)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
