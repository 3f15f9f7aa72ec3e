"""Run the manual's examples, and write their real output into its pages.

    python docs/run_examples.py [PAGE...]

A page's blocks run in order, in one empty folder. In a `console` block, each command's output follows it.
A `text` block right after a `python` block holds what that code prints. Output that ends in a line of three
dots is cut short, and keeps its number of paragraphs.
"""

import contextlib
import io
import re
import runpy
import shlex
import sys
import tempfile
import textwrap
from pathlib import Path

from click.testing import CliRunner

from discrepant._cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```console\n(?P<console>.*?)^```|^```python\n(?P<code>.*?)^```(?:\n\n```text\n(?P<printed>.*?)^```)?",
    re.S | re.M,
)
TERMINAL_WIDTH = 100


def as_shown(output, before):
    """`output` wrapped as in a terminal, and cut short where the text that it replaces was."""
    if before.endswith("\n...\n"):
        paragraphs = output.split("\n\n")[: before.count("\n\n") + 1]
        output = "\n\n".join(paragraphs).rstrip("\n") + "\n...\n"
    # Only sentences wrap. A table's rows are indented, or have a gap between their cells.
    lines = [line if "  " in line else textwrap.fill(line, TERMINAL_WIDTH) for line in output.splitlines()]
    return "".join(f"{line}\n" for line in lines)


def run_command(command, last_status):
    """The output and exit status of one of the few shell commands that the manual uses."""
    match shlex.split(command):
        case ["echo", "$?"]:
            return f"{last_status}\n", 0
        case ["python", script]:
            runpy.run_path(str(ROOT / script), run_name="__main__")
            return "", 0
        case [*words, "|", "tail", "-1"]:
            return run_command(shlex.join(words), last_status)[0].splitlines(keepends=True)[-1], 0
        case [*words, ">", path]:
            output, status = run_command(shlex.join(words), last_status)
            if path != "/dev/null":
                Path(path).write_text(output, encoding="utf-8")
            return "", status
        case ["discrepant", *words]:
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            if result.exit_code not in (0, 3):
                raise RuntimeError(f"{command} failed: {result.stderr}")
            return result.stdout, result.exit_code
    raise ValueError(f"This script cannot run {command}. Put it in a `sh` block, which is not run.")


def with_real_output(page):
    """The text of a page with the output that its examples give now. They write to the current folder."""
    scope = {"__name__": "example"}

    def run(example):
        if example["console"] is not None:
            text, status = "", 0
            for command, before in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", example["console"], re.M):
                output, status = run_command(command, status)
                text += f"$ {command}\n{as_shown(output, before)}"
            return f"```console\n{text}```"
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], str(page), "exec"), scope)
        if example["printed"] is None:
            return example[0]
        output = as_shown(printed.getvalue(), example["printed"])
        return f"```python\n{example['code']}```\n\n```text\n{output}```"

    return EXAMPLE.sub(run, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(with_real_output(page), encoding="utf-8")
