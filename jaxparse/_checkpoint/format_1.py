"""The `model.json` of release 0.1, as one of format 2. Its arrays are read as they are."""

import itertools
from typing import Any

from jaxparse._checkpoint.manifest import StoredVocabulary


def upgrade(manifest: dict[str, Any]) -> dict[str, Any]:
    vocabularies = manifest["vocabularies"]
    _check_order(vocabularies)
    # Its trees have one root, which takes the commonest root label.
    root_label = dict(itertools.islice(vocabularies["root_labels"].items(), 1))
    vocabularies = vocabularies | {"root_labels": root_label, "roots": {}}
    for epoch in manifest["run"]["summary"]["epochs"] if manifest.get("run") else ():
        if epoch["dev_uas"] is not None:
            epoch["dev_scores"] = {"uas": epoch["dev_uas"], "las": epoch["dev_las"]}
    model = {
        "weights": {"folder": manifest["weights"], "checksums": manifest["checksums"]},
        "vocabularies": {name: StoredVocabulary.of(v) for name, v in vocabularies.items()},
    }
    return {"recipe": manifest["recipe"], "run": manifest.get("run"), "stages": [[model]]}


def _check_order(vocabularies: dict[str, dict[str, int]]) -> None:
    """Ids follow the order of the keys, which cannot be restored among equal counts.

    Counts were written in falling order, except by `--init`, which alone stored prefixes. The
    vocabularies' names were never in alphabetical order.
    """
    rises = (a < b for v in vocabularies.values() for a, b in itertools.pairwise(v.values()))
    if list(vocabularies) == sorted(vocabularies) or (
        "prefixes" not in vocabularies and any(rises)
    ):
        raise ValueError(
            "a tool has reordered the keys of its vocabularies, whose order gives their ids; "
            "restore the original file"
        )
