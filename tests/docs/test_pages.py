"""The manual's code runs, prints what the pages show, and its links lead somewhere."""

import inspect
import os
import re
import shlex
import sys
from pathlib import Path

import givens
import numpy as np
import pytest
from blocks import blocks_of, first_missing, updated

import hotloop
from hotloop import cli

ROOT = givens.ROOT
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Plans and thread counts are the same on every host."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOTLOOP_MACHINE", "zen3")
    monkeypatch.setenv("HOTLOOP_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    threads = hotloop.get_num_threads()
    hotloop.set_num_threads(2)
    yield tmp_path
    hotloop.set_num_threads(threads)


def without_signature(line):
    """A line such as `hotloop.f(a, *, b=1)` is not run, but compared with the function."""
    found = re.match(r"hotloop\.(\w+)\((.*\*, .*?)\)(?=$|  #)", line)
    if not found:
        return line
    real = inspect.signature(getattr(hotloop, found[1])).parameters.values()
    shown = inspect.signature(eval(f"lambda {found[2]}: None")).parameters
    listed = [each for each in real if each.name in shown or each.kind != each.KEYWORD_ONLY]
    assert [each.replace(annotation=each.empty) for each in listed] == list(shown.values())
    return ""


def run_python(block, names):
    file = Path(f"block_at_line_{block.line}.py").resolve()
    code = "\n".join(map(without_signature, block.text.splitlines())) + "\n"
    file.write_text(code, "utf-8")  # a kernel needs its source
    exec(compile(code, file, "exec"), names)


def run_commands(block, capsys):
    printed = ""
    for line in re.findall(r"^(?:\$ )?hotloop (.*)", block.text, re.MULTILINE):
        if re.search(r"\[-|\[[A-Z]|\.\.\.", line):  # a synopsis: its options must exist
            with pytest.raises(SystemExit):
                cli.main([line.split()[0], "--help"])
            known = set(re.findall(r"-[-\w]+", capsys.readouterr().out))
            assert set(re.findall(r"(?<![\w=])-[-\w]+", line)) <= known
        else:
            status = cli.main(shlex.split(line, comments=True))
            said = capsys.readouterr()
            assert status == 0, f"hotloop {line}\n{said.err}"
            printed += said.out
    return printed


@each_page
def test_the_code_runs_and_prints_what_is_shown(page, folder, capsys):
    """A NameError or a missing file here wants an entry in givens.py."""
    text = page.read_text("utf-8")
    given = getattr(givens, page.stem.replace("-", "_"), dict)
    names = {"__name__": "page", "np": np, "hotloop": hotloop, **given()}
    printed, changes = "", []
    for block in blocks_of(text):
        if block.language == "python":
            run_python(block, names)
            printed = capsys.readouterr().out
        elif block.language in ("output", "sample"):
            shown = block.text
            if block.language == "output" and os.environ.get("HOTLOOP_UPDATE_DOCS"):
                shown = updated(shown, printed)
                changes.append((block.span, shown))
            missing = first_missing(shown, printed)
            remedy = "edit it, or run this test with HOTLOOP_UPDATE_DOCS=1 and read the diff"
            assert missing is None, f"{page.name}:{block.line} is stale: {remedy}\n{printed}"
        else:
            printed = run_commands(block, capsys)
    for (start, end), shown in reversed(changes):
        text = text[:start] + shown + text[end:]
        page.write_text(text, "utf-8")


def test_shown_output_may_differ_only_in_what_tuning_changes():
    printed = "sum: 1.5 ms, limited by\n  loads\n  arrays: a read\n  vectorised: i, 8 lanes\n"
    shown = "sum: 9 us, limited by L2 bandwidth\n...\n  blocked: k\n  vectorised:  j, 4 lanes\n"
    assert first_missing(shown, printed) is None
    assert first_missing("  threaded: over i", printed) == "  threaded: over i"
    assert first_missing("arrays: a written", printed) == "arrays: a written"
    assert first_missing("arrays: a read\nsum: 1 s", printed) == "sum: 1 s"
    assert updated("...\n  vectorised: j, 4 lanes\n", printed) == "...\n  vectorised: i, 8 lanes\n"


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*\]\(docs/(.*)\) \|", prose(PAGES[0]), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES[1:]]
