"""Checkpoints: `model.json` for all but arrays, and Orbax for those.

`model.json` is written last, in one rename, and names folders of arrays that never change. A
checkpoint is therefore whole or absent, also while one is being replaced.
"""
