import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elsabro.workspace.merge.conflict import Hunk
from elsabro.workspace.merge.text import merge_text


def test_line_endings_and_a_missing_last_newline_stay_as_they_are():
    merged = merge_text(b"a\r\nb\r\nc\nd", b"A\r\nb\r\nc\nd", b"a\r\nb\r\nc\nD", "ours")
    assert merged == (b"A\r\nb\r\nc\nD", [])


def test_a_choice_is_for_the_conflicting_hunks_alone():
    base, ours, theirs = b"1\n2\n3\n4\n5\n6\n7", b"o\n2\no\n4\n5\n6\no", b"1\n2\nt\n4\nt\n6\nt"
    merged, hunks = merge_text(base, ours, theirs, "ours")
    assert merged == b"o\n2\no\n4\nt\n6\no"
    assert hunks == [Hunk(3, b"o\n", b"3\n", b"t\n"), Hunk(7, b"o\n", b"7\n", b"t\n")]
    assert merge_text(base, ours, theirs, "theirs")[0] == b"o\n2\nt\n4\nt\n6\nt"


def test_text_about_conflict_markers_is_just_text():
    base = b"<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n==============\n"
    assert merge_text(base, b"o\n" + base, base + b"t\n", "ours") == (b"o\n" + base + b"t\n", [])


def test_the_users_git_settings_and_variables_have_no_effect(monkeypatch, tmp_path):
    broken = tmp_path / "config"
    broken.write_text("[merge]\nconflictStyle = nonsense\n[broken")
    (tmp_path / ".gitconfig").write_text(broken.read_text())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(broken))
    monkeypatch.setenv("GIT_CONFIG_COUNT", "nonsense")
    monkeypatch.setenv("GIT_DIR", str(tmp_path))
    assert merge_text(b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n", "ours") == (b"A\nb\nC\n", [])


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["", "ours", "theirs", "both"]), min_size=1, max_size=8))
def test_each_line_ends_as_whoever_changed_it_left_it(changes):
    def text(*sides):
        marks = [next((s for s in sides if who in (s, "both")), "") for who in changes]
        return "".join(f"{n}{mark}\nkeep {n}\n" for n, mark in enumerate(marks)).encode()

    merged, hunks = merge_text(text(), text("ours"), text("theirs"), "theirs")
    assert merged == text("theirs", "ours")
    assert [hunk.line for hunk in hunks] == [
        2 * n + 1 for n, w in enumerate(changes) if w == "both"
    ]


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        (b"h\nold\n", b"h\no\nold\n", b"h\nt\nold\n", b"h\no\nt\nold\n"),
        (b"old", b"old\no", b"old\nt", b"old\no\nt"),
        (b"h\r\nold", b"h\r\nold\r\no", b"h\r\nold\r\nt\r\n", b"h\r\nold\r\no\r\nt\r\n"),
        (b"", b"# Log\no\n", b"# Log\nt\n", b"# Log\no\nt\n"),
        (b"v1\n", b"v2\no\n\nv1\n", b"v2\nt\n\nv1\n", b"v2\no\nt\n\nv1\n"),
        (b"v1\n", b"v2\nfix\n\nv1\n", b"v3\nfix\n\nv1\n", b"v2\nfix\n\nv3\nfix\n\nv1\n"),
    ],
)
def test_a_changelog_keeps_the_entries_of_both_sides_once(base, ours, theirs, expected):
    for start in (ours, expected):
        assert merge_text(base, start, theirs, "ours", "changelog") == (expected, [])


def test_a_changelog_line_that_both_changed_is_a_conflict():
    merged = merge_text(b"h\n1\n", b"o\nh\n2\n", b"t\nh\n3\n", "ours", "changelog")
    assert merged == (b"o\nt\nh\n2\n", [Hunk(4, b"2\n", b"1\n", b"3\n")])


def test_both_keeps_our_lines_and_then_theirs_whole():
    ours, theirs = b"a\ndef f():\n  pass", b"a\ndef g():\n  pass"
    merged, hunks = merge_text(b"a\nb", ours, theirs, "both")
    assert (merged, len(hunks)) == (b"a\ndef f():\n  pass\ndef g():\n  pass", 1)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(*[st.sampled_from(["", "{}\n", "\n{}\n", "{}\n\n", "{}\n=\n"])] * 2), max_size=4
    ),
    st.sampled_from([("both", "text"), ("ours", "union"), ("ours", "changelog")]),
)
def test_keeping_both_loses_no_line_and_is_safe_to_repeat(additions, how):
    def text(side, name):
        parts = (
            pair[side].format(f"{name}{n}") if name else "" for n, pair in enumerate(additions)
        )
        return "".join(f"{part}old{n}\n=\n\n" for n, part in enumerate(parts)).encode()

    base, ours, theirs = text(0, ""), text(0, "ours"), text(1, "theirs")
    merged, _ = merge_text(base, ours, theirs, *how)
    assert set(merged.split()) == {*ours.split(), *theirs.split()}
    assert merge_text(base, merged, theirs, *how)[0] == merged
