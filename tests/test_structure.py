import graphlib
import re

import grimp
from helpers import ROOT


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for type checking."""
    imports = grimp.build_graph("nervpy", cache_dir=None)
    graph = {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 200


def test_the_project_names_no_folder_beside_it():
    outside = re.compile(r"\.\./[s]hared|\b(oracles|specs)/")
    folders = ("nervpy", "layers", "docs", "benchmarks", "scripts", "examples", "recipes", "conf", "tests")
    files = [*ROOT.glob("*.md"), *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    texts = [file for file in files if file.suffix in (".py", ".md", ".toml", ".json")]
    assert [file for file in texts if outside.search(file.read_text())] == []
