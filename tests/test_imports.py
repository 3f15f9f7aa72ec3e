from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_an_import_circle():
    """import-linter compares siblings, so it cannot see a circle through a package's own `__init__`."""
    graph = grimp.build_graph("discrepant", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # Raises CycleError, which names the circle.
    assert order.index("discrepant._errors") < order.index("discrepant._cli")
