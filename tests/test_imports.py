import grimp


def test_no_two_files_import_each_other():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("rolloutdiff", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(imports) > 100
    mutual = [(a, b) for a in imports for b in imports[a] if a < b and a in imports[b]]
    assert sorted(mutual) == []
