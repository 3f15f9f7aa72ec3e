import ast
import re
import runpy
import tomllib
from pathlib import Path

import pytest

from discrepant._cli import app

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "discrepant"
EXAMPLES = runpy.run_path(str(ROOT / "docs/run_examples.py"))
RESULTS = runpy.run_path(str(ROOT / "benchmarks/results.py"))
PAGES = EXAMPLES["PAGES"]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLES["EXAMPLE"].search(read(page))], ids=page_name
)
def test_examples_run_and_show_their_real_output(page, tmp_path, monkeypatch):
    """If the output has changed on purpose, `python docs/run_examples.py PAGE` writes it into the page."""
    monkeypatch.chdir(tmp_path)
    if "import torch" in read(page):
        pytest.importorskip("torch")

    def words(text):  # Another NumPy may draw other numbers.
        return sorted(re.findall(r"[A-Za-z_]+|(?<=\$\?\n)\d+", text))

    assert words(EXAMPLES["with_real_output"](page)) == words(read(page))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_and_commands_exist(page):
    text = read(page)
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for script in re.findall(r"\b(?:benchmarks|examples|docs)/\w+\.py", text):
        assert (ROOT / script).exists(), script
    commands = app.commands
    for name, rest in re.findall(rf"\bdiscrepant ({'|'.join(commands)}) ([^\n`|]*)", text):
        flags = {flag for option in commands[name].params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, rest


def test_troubleshooting_quotes_real_messages():
    nodes = (node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(read(path))))
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    messages = re.findall(r"^\| `(.*?)`", read("docs/troubleshooting.md"), re.M)
    assert len(messages) > 20
    assert [text for text in messages if not all(part in strings for part in text.split("…"))] == []


def test_the_results_page_is_what_its_script_writes():
    assert read("docs/results.md") == RESULTS["page"](), "Run python benchmarks/results.py"


def test_the_readme_repeats_only_stored_figures():
    def figures(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    headlines = re.search(r"## Headline figures(.*?)##", read("README.md"), re.S)[1]
    studies = "".join(map(RESULTS["study_text"], ["power", "breaks-found", "breaks-level", "against"]))
    assert len(figures(headlines)) > 10 and figures(headlines) <= figures(studies) | {"0.05"}


def test_a_new_run_replaces_the_figures_and_their_origin():
    before = read("benchmarks/measurements/scale.toml")
    output = "Warming up\n| a | b |\n| --- | --- |\n| 1 | 2 |\n| c |\n| 3 |\n"
    assert tomllib.loads(RESULTS["recorded"](before, "abc1234", "A laptop", output)) == tomllib.loads(
        before
    ) | {
        "commit": "abc1234",
        "hardware": "A laptop",
        "figures": "| a | b |\n| 1 | 2 |\n\n| c |\n| 3 |\n",
    }


def test_the_architecture_page_names_real_files():
    text = read("docs/architecture.md")
    paths = re.findall(r"`([\w/]+(?:/|\.pyi?|\.txt))`", text)
    assert len(paths) > 20
    assert [path for path in paths if not any((top / path).exists() for top in (ROOT, PACKAGE))] == []
