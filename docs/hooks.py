"""Pages that MkDocs builds from elsewhere: the README, the changelog, the public names and the help."""

import importlib
from pathlib import Path

import griffe
from click.testing import CliRunner
from mkdocs.structure.files import File

from discrepant._cli import app

ROOT = Path(__file__).parents[1]
MODULES = ["discrepant", *(f"discrepant.{name}" for name in ("models", "kernels", "plots", "testing"))]


def public_objects(package, module):
    """By public name. They are read from the source, so that the build needs no extra."""
    names = importlib.import_module(module).__all__
    objects = {f"{module}.{name}": package.modules_collection[f"{module}.{name}"] for name in names}
    return {name: value for name, value in objects.items() if not value.is_module}


def module_page(module, objects):
    lines = [f"# {module}", importlib.import_module(module).__doc__]
    return "\n\n".join(lines + [f"::: {name}" for name in objects])


def annotations(value):
    """The types that a function returns, or that a class extends, holds and returns."""
    if not value.is_class:
        return [value.annotation]
    members = [member for name, member in value.all_members.items() if not name.startswith("_")]
    # A generic base names the model's density, which is internal.
    bases = [base for base in value.bases if isinstance(base, griffe.ExprName)]
    return [*bases, *(member.annotation for member in members if not member.is_class)]


def result_classes(package, objects):
    """The paths of the data classes that users get back, which have no public name of their own."""
    named = {value.canonical_path for value in objects}
    found, waiting = set(), list(objects)
    while waiting:
        expressions = [each for each in annotations(waiting.pop()) if isinstance(each, griffe.Expr)]
        for part in (part for expression in expressions for part in expression.iterate()):
            if not isinstance(part, griffe.ExprName) or not part.canonical_path.startswith("discrepant."):
                continue
            value = package.modules_collection[part.canonical_path]
            path = value.canonical_path
            if "dataclass" in value.labels and path not in found | named and is_for_users(value):
                found.add(path)
                waiting.append(value)
    return sorted(found, key=lambda path: path.rpartition(".")[2])


def is_for_users(value):
    return not value.name.startswith("_") and not value.canonical_path.startswith("discrepant._report")


def results_page(paths):
    lines = [
        "# Result classes",
        "What the functions and models return. These classes are not meant to be imported.",
    ]
    options = "options: {show_root_full_path: false, merge_init_into_class: false, inherited_members: false}"
    lines += [f"::: {path}\n    {options}" for path in paths]
    return "\n\n".join(lines)


def command_page():
    lines = ["# The command"]
    for words in [[], *([name] for name in app.commands)]:
        usage = CliRunner().invoke(app, [*words, "--help"]).stdout
        lines += [f"## {' '.join(['discrepant', *words])}", f"```text\n{usage}```"]
    return "\n\n".join(lines)


def on_files(files, config):
    package = griffe.load("discrepant", search_paths=[ROOT / "src"])
    public = {module: public_objects(package, module) for module in MODULES}
    everything = [value for objects in public.values() for value in objects.values()]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {
        "index.md": readme.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)"),
        "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"),
        "LICENSE.txt": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        "api/results.md": results_page(result_classes(package, everything)),
        "api/command.md": command_page(),
    }
    for module, objects in public.items():
        pages[f"api/{module.rpartition('.')[2]}.md"] = module_page(module, objects)
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files
