"""The report on a night as Markdown, for a chat or a CI summary."""

from collections.abc import Callable, Iterable, Iterator

from elsabro.cli.lines import plural
from elsabro.cli.views import night as views
from elsabro.model.night import Account, NightReport, Standing
from elsabro.model.text import markdown_text


def draw(found: NightReport, account_of: Callable[[str], Account]) -> Iterator[str]:
    if not found.tasks:
        yield "Nothing waits for you."
        return
    title, state = views.headline(found)
    totals = [*(text for text, _ in views.tally(found.tasks)), views.spending(found), state]
    yield f"## {title}\n"
    yield f"**{plural(len(found.tasks), 'task')}** · {' · '.join(filter(None, totals))}\n"
    yield _row(heading.capitalize() for heading in views.HEADINGS)
    yield _row("---" for _ in views.HEADINGS)
    for standing in found.tasks:
        *facts, branch = views.cells(standing)
        yield _row([markdown_text(standing.run.title), *facts, markdown_text(branch)])
    if concerns := views.concerns(found):
        yield "\n### Look at these first\n"
    for concern in concerns:
        command = f" `elsabro {' '.join(concern.command)}`" if concern.command else ""
        yield f"- **{markdown_text(concern.subject)}** ({concern.outcome}): {markdown_text(concern.text)}{command}"
    for standing in found.tasks:
        if standing.stage in ("review", "kept", "landed"):
            yield from _account(standing, account_of(standing.run.id))
    for lead, words in views.next_steps(found):
        yield f"\n{lead} `elsabro {' '.join(words)}`."


def _account(standing: Standing, account: Account) -> Iterator[str]:
    if account == Account():
        return
    yield f"\n### {markdown_text(standing.run.title)}\n"
    for line in filter(str.strip, account.summary.splitlines()):
        yield f"- {markdown_text(line.removeprefix('- '))}"
    yield from (f"- **Caveat:** {markdown_text(caveat)}" for caveat in account.caveats)
    yield from (f"- **Assumption:** {markdown_text(assumed)}" for assumed in account.assumptions)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
