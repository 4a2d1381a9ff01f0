"""Sphinx settings. Build with ``python -m sphinx -W docs docs/_build``."""

import sklearn_bayesdecision

project = "sklearn-bayesdecision"
release = sklearn_bayesdecision.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False
html_title = project
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"course\.py",
    "download_all_examples": False,
    "write_computation_times": False,
}
