"""Trees for people to look at: as terminal text, SVG and HTML."""

from jaxparse.treebank._display.html import to_html_fragment, to_html_page
from jaxparse.treebank._display.svg import to_svg_document
from jaxparse.treebank._display.terminal import print_trees

__all__ = ["print_trees", "to_html_fragment", "to_html_page", "to_svg_document"]
