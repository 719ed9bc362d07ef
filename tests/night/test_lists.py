"""Task lists as people save and type them give the same tasks, or a message with the line."""

import json

import pytest

LIST = """\
# Backlog

Some words first.

- [ ] Add a café menu
  With prices:
  - [ ] in euros
- [x] Set up CI
- [ ] Test the menu (after: Café)

```
- [ ] An example, and no task
```
"""
TASKS = [
    ("Add a café menu\n\nWith prices:\n- [ ] in euros", None),
    ("Test the menu", "Add a café menu"),
]
MAPS = [
    {"title": "Add a café menu", "body": "With prices:\r\n- [ ] in euros", "labels": []},
    {"title": "Test the menu", "body": None, "after": "café"},
]
YAML = """\
- title: Add a café menu  # first
  body: |
    With prices:
    - [ ] in euros
- "Test the menu (after: café)"
"""


def typed(bullet):
    """The list with another start to each of its top-level items."""
    return "\n".join(
        bullet(line[3]) + line[6:] if line.startswith("- [") else line.replace("  ", "    ")
        for line in LIST.split("\n")
    )


SAME = {
    "plain.md": LIST,
    "windows.MD": "\ufeff" + LIST.replace("\n", "\r\n"),
    "old-mac.txt": LIST.replace("\n", "\r"),
    "trailing-spaces.md": LIST.replace("\n", "  \n"),
    "front-matter.md": "---\ntags:\n- [ ] a\n---\n" + LIST,
    "commented.md": LIST + "\n<!--\n- [ ] Later\n-->\n",
    "repeated.md": LIST + "\n- [ ] Test  the menu (after: Café)\n- [ ]\n",
    "shouted.md": LIST.replace("(after: Café)", "( After:  ADD A  café ) ").replace("[x]", "[X]"),
    "stars.md": typed("* [{}] ".format),
    "numbers.md": typed("1) [{}] ".format),
    "squeezed.md": typed(lambda tick: f"-[{tick.strip()}] "),
    "no-bullets.md": typed("[{}] ".format),
    "from-a-word-processor.md": typed("•\t[{}]\N{NO-BREAK SPACE}".format),
    "under-a-bullet.md": "- This week\n" + "".join(f"  {x}\n" for x in LIST.split("\n")[4:]),
    "list.json": "\ufeff" + json.dumps(MAPS, indent="\t"),
    "list.yml": YAML,
}


async def listed(cli, *words, **options):
    found = await cli.json("night", "--dry-run", *words, **options)
    return [(task["text"], task["after"]) for task in found["tasks"]]


@pytest.fixture(autouse=True)
def small_flow(workspace):
    flow = {"inputs": {"task": {}}, "nodes": [{"id": "a", "type": "set", "values": {}}]}
    workspace.write(".planning/flows/develop.json", flow)


@pytest.mark.parametrize("name", SAME)
async def test_a_list_gives_the_same_tasks_however_it_is_saved(cli, workspace, name):
    workspace.write(name, SAME[name].encode())
    assert await listed(cli, name) == TASKS
    assert (workspace / name).read_bytes() == SAME[name].encode()


@pytest.mark.parametrize("text", [LIST, json.dumps(MAPS), YAML])
async def test_standard_input_takes_each_format(cli, text):
    assert await listed(cli, "-", stdin=text) == TASKS


async def test_without_boxes_each_top_level_item_is_a_task(cli, workspace):
    workspace.write("l.md", "1. [Docs](a.md) first\n   - all of them\n\n-Fix it\n\n    - code\n")
    assert await listed(cli, "l.md", "--task", "Then (after: fix)") == [
        ("[Docs](a.md) first\n\n- all of them", None),
        ("Fix it\n\n- code", None),
        ("Then", "Fix it"),
    ]


async def test_after_takes_the_closest_title_an_issue_or_a_ticked_task(cli, workspace):
    issues = [{"number": 7, "title": "Step 1"}, "Step 10", "Step 1 again", "A (after: step 1)"]
    found = await listed(cli, "-", stdin=json.dumps([*issues, {"title": "B", "after": 7}]))
    assert found[3:] == [("A", "Step 1"), ("B", "Step 1")]
    workspace.write("l.md", "- [x] Parser\n- [ ] Parser docs (after: parser)\n")
    assert await listed(cli, "l.md") == [("Parser docs", None)]


WRONG = [
    ("l.md", "Nothing to see.\n", 1, "no task"),
    ("l.md", "# All done\n- [x] One\n", 2, "ticked"),
    ("l.md", "- [ ] One\n- [ ] Two (after: three)\n", 2, "no other task"),
    ("l.md", "- [ ] A b\n- [ ] A c\n\n- [ ] D (after: a)\n", 4, "2 tasks"),
    ("l.md", "\n- [ ] One (after: two)\n- [ ] Two (after: one)\n", 2, "One → Two → One"),
    ("l.md", "- [ ] One\n- [ ] Caf\xe9\n".encode("cp1252"), 2, "UTF-8"),
    ("l.md", "- [ ] One\n".encode("utf-16"), 1, "UTF-8"),
    ("l.md", "- [ ] One\n".encode("utf-16-le"), 1, "UTF-8"),
    ("l.md", "".join(f"- Task {n}\n" for n in range(1001)), 1001, "limit is 1,000"),
    ("l.json", "[]", 1, "no task"),
    ("l.json", '[\n"One",\n{"body": "Two"}\n]', 3, "no title"),
    ("l.json", '[\n"One"\n"Two"]', 3, "not JSON"),
    ("l.json", '[{"title": "One",\n"number": "soon"}]', 2, "issue's number"),
    ("l.yaml", "tasks:\n- One\n", 1, "not a list"),
    ("l.yaml", "- One\n- Fix: the parser\n", 2, "quotes"),
    ("l.yaml", "- One\n- Close #12 for good\n", 2, "comment"),
]


@pytest.mark.parametrize(("name", "text", "line", "words"), WRONG, ids=[w[3] for w in WRONG])
async def test_a_mistake_is_refused_with_its_line(cli, workspace, name, text, line, words):
    workspace.write(name, text if isinstance(text, bytes) else text.encode())
    error = await cli.refusal("night", name, "--dry-run")
    assert error["code"] == "INVALID_TASKS"
    assert error["message"].startswith(f"{name}:{line}: ") and words in error["message"]


async def test_a_list_above_ten_megabytes_is_refused(cli, workspace):
    workspace.write("l.md", b"- [ ] One\n" + b" " * 10 * 2**20)
    assert "10 MB" in (await cli.refusal("night", "l.md"))["message"]
