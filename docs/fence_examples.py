"""For the API reference: Markdown would read a docstring's `>>>` as three nested quotations."""

import re
from typing import Any

import griffe


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            fenced = r"```pycon\n\g<0>\n```"
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", fenced, obj.docstring.value)
