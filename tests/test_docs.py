import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "discrepant"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), scope)
    assert len(scope) > 2


def test_the_readme_shows_real_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/orders.py"), run_name="__main__")
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    command, shown = re.search(r"```console\n\$ discrepant (.*?)\n(.*?)```", text, re.S).groups()

    def words(output):  # Another NumPy may draw other numbers.
        return sorted(re.findall(r"[A-Za-z_]+", output))

    assert words(cli(*command.split()).stdout.partition("\nCompared ")[0]) == words(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page, cli):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for script in re.findall(r"\b(?:benchmarks|examples)/\w+\.py", text):
        assert (ROOT / script).exists(), script
    for command, rest in re.findall(
        r"\bdiscrepant (compare-networks|compare|audit|fit|check|sample|demo)\b([^\n`|]*)", text
    ):
        usage = cli(command, "--help").stdout
        assert all(flag in usage for flag in re.findall(r"--[a-z-]+", rest)), rest


def test_the_architecture_page_names_real_files():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+(?:/|\.pyi?|\.txt))`", text)
    assert len(paths) > 20
    assert [path for path in paths if not any((top / path).exists() for top in (ROOT, PACKAGE))] == []
