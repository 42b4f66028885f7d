"""The named recipes, as the settings that `--set` would take. Later ones win."""

_STUDY_ENCODERS = {
    "lstm1": "encoder.layers=1",
    "lstm2": "encoder.layers=2",
    "biaffine": "encoder.layers=2 scorer=biaffine",
    "sparse": """
        encoder=sparse training.epochs=10
        training.optimizer=adagrad training.learning_rate=0.02 training.average=true
    """,
}

_STUDY_ORDERS = {
    "fo": "",
    "sib": "decoder.parts=siblings",
    "so": "decoder.parts=grandparents",
    # The dense third-order table has n^4 entries, too many to score at any useful length.
    "to": """
        decoder.parts=siblings,grandparents,grand_siblings
        decoder.exact_up_to=0 decoder.candidates=6
    """,
}


def _dropout(rate: float) -> str:
    components = ("encoder", "scorer", "tagger", "pretrained")
    return " ".join(f"{component}.dropout={rate}" for component in components)


_DEFAULT = f"""
    inputs=words decoder=mst decoder.constraints=true loss=heads tagger.enabled=true
    embeddings.tag_size=100 embeddings.ngram_size=100 embeddings.morphology=true
    embeddings.word_dropout=1.0 embeddings.dropout=0.2
    encoder.layers=3 encoder.lstm_size=128 {_dropout(0.33)}
    scorer=biaffine scorer.mlp_size=256 scorer.label_size=64 tagger.mlp_size=256
    training.epochs=40 training.patience=6 training.choose_by=las training.hold_out=0.1
    training.batch_size=32 training.min_batches=50 training.max_length=150 training.buckets=6
    training.learning_rate=3e-3 training.beta2=0.95 training.clip=5
    training.average=true training.recency=8
"""

_SMALL_DATA = f"""{_DEFAULT}
    decoder=eisner decoder.parts=siblings,grandparents decoder.exact_up_to=32
    embeddings.word_dropout=3 embeddings.feature_dropout=5
    encoder.lstm_size=192 encoder.residual=true scorer.distances=true tagger.supertags=3
    sparse.hash_bits=20 sparse.weight=2
    training.epochs=50 training.patience=10 training.dev_every=2 training.hold_out=0
    training.buckets=3
"""

_PIPELINE = f"""{_DEFAULT}
    tokenizer.enabled=true tokenizer.batch_size=8 tagger.columns=xpos,feats,lemmas int8=true
    embeddings.ngram_size=128 encoder.lstm_size=192 encoder.residual=true
    scorer.distances=true tagger.mlp_size=192 tagger.column_weight=3 tagger.supertags=1
    training.epochs=60 training.patience=12 training.decay=0.6 training.decay_patience=4
    training.small_adversarial=0.015 student.dropout_share=0.6 student.gold_epochs=8
"""

# A third of the products of `pipeline`.
_PIPELINE_FAST = f"""{_PIPELINE}
    embeddings.word_size=64 embeddings.ngram_size=96 encoder.layers=2 encoder.lstm_size=128
    scorer.mlp_size=128 scorer.label_size=31 tagger.mlp_size=112 {_dropout(0.25)}
    training.embedding_rate=0.05 training.batch_size=128 training.max_tokens=1536
    training.min_batches=130 training.buckets=8 training.small_adversarial=0
    tokenizer.lstm_size=32 tokenizer.dropout=0.2
"""

_CHINESE = f"""{_DEFAULT}
    units=characters decoder=eisner
    embeddings.morphology=false embeddings.dropout=0.05
    encoder.lstm_size=200 encoder.residual=true scorer.distances=true tagger.supertags=1
    training.batch_size=16 training.max_length=256
    training.patience=10 training.decay=0.6 training.adversarial=0.015
"""

# Section 4.2 of the Chinese paper, and StackPtr where that is silent.
_CHARACTERS = f"""
    units=characters inputs=words loss=heads
    embeddings.word_size=500 encoder.layers=3 encoder.lstm_size=512 {_dropout(0.33)}
    scorer=biaffine scorer.pointer_size=512 scorer.mlp_size=512 scorer.label_size=128
    tagger.mlp_size=512
    training.epochs=100 training.patience=15 training.decay=0.75 training.hold_out=0.1
    training.batch_size=32 training.max_length=256 training.buckets=6
    training.beta2=0.9 training.clip=5
"""

# The sizes and the schedule are those of `char-pointer` in the experiments on a CPU.
_CHARACTER_TRANSITIONS = f"""{_CHARACTERS}
    decoder=arc-standard decoder.beam=10 scorer.pointer_size=0
    embeddings.word_size=100 encoder.layers=2 encoder.lstm_size=200 {_dropout(0.25)}
    scorer.mlp_size=200 scorer.label_size=48 tagger.mlp_size=200
    training.epochs=24 training.dev_every=2 training.batch_size=16 training.learning_rate=3e-3
    training.average=true training.recency=8
"""

_CHARACTER_TEMPLATES = """
    units=characters inputs=words loss=heads
    decoder=arc-standard decoder.features=templates decoder.beam=10
    embeddings.word_size=48 embeddings.ngram_size=48 encoder=identity encoder.dropout=0.25
    scorer.mlp_size=256 scorer.dropout=0.25
    training.epochs=24 training.dev_every=2 training.decay=0.75 training.hold_out=0.1
    training.batch_size=16 training.max_length=256 training.learning_rate=2e-3 training.clip=5
    training.average=true training.recency=8
"""

_CHARACTER_STACKS = f"""{_CHARACTER_TRANSITIONS}
    decoder=intra-word decoder.features=stack-lstm decoder.beam=1
    encoder.layers=1 scorer.mlp_size=100
"""

_CHARACTER_PERCEPTRON = """
    units=characters inputs=words encoder=sparse decoder.features=templates decoder.beam=8
    training.optimizer=sgd training.learning_rate=0.01 training.average=true training.recency=2
    training.epochs=24 training.dev_every=2 training.hold_out=0.1
    training.batch_size=16 training.max_length=256
"""

RECIPES = {
    "default": f"{_DEFAULT} int8=true",
    "pipeline": _PIPELINE,
    "pipeline-fast": _PIPELINE_FAST,
    "small-data": _SMALL_DATA,
    "chinese": _CHINESE,
    "char-pointer": f"{_CHARACTERS} decoder=pointer",
    "char-eisner": f"{_CHARACTERS} tagger.enabled=true",
    "char-transition": _CHARACTER_TRANSITIONS,
    "char-transition-4": f"{_CHARACTER_TRANSITIONS} decoder.features=top-states",
    "char-kurita": _CHARACTER_TEMPLATES,
    "char-li": _CHARACTER_STACKS,
    "char-hatori": f"{_CHARACTER_PERCEPTRON} decoder=arc-standard",
    "char-zhang": f"{_CHARACTER_PERCEPTRON} decoder=intra-word",
    # Its gradient passes through whole tables, which is quick only for scores that are products.
    "biaffine-mf": f"""{_STUDY_ENCODERS["biaffine"]}
        decoder=mst decoder.parts=siblings,grandparents decoder.exact_up_to=128
    """,
    "lstm2-transition": "encoder.layers=2 decoder=arc-hybrid",
    **{
        f"{encoder}-{order}": f"{_STUDY_ENCODERS[encoder]} {_STUDY_ORDERS[order]}"
        for encoder in _STUDY_ENCODERS
        for order in _STUDY_ORDERS
    },
}

# These prune every sentence, and without the loss they learn arc scores that drop gold heads.
# The sparse model's do not.
_WITH_PRUNING_LOSS = ("lstm1-to", "lstm2-to", "biaffine-to")
RECIPES |= {name: f"{RECIPES[name]} decoder.pruning_loss=true" for name in _WITH_PRUNING_LOSS}
