import pydantic
import pytest

from jaxparse import JaxparseError, Recipe


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(("order", "parts"), [("fo", ()), ("so", ("grandparents",))])
def test_neural_recipes_have_the_papers_settings(layers, order, parts):
    recipe = Recipe.named(f"lstm{layers}-{order}")
    encoder, training = recipe.encoder, recipe.training
    assert (encoder.layers, recipe.decoder.parts, recipe.loss) == (layers, parts, "margin")
    assert (encoder.word_size, encoder.tag_size, encoder.lstm_size) == (100, 25, 200)
    assert (training.epochs, training.batch_size, training.max_length) == (40, 10, 40)
    assert (training.optimizer, training.learning_rate) == ("adam", 0.001)


def test_strings_dotted_keys_and_nested_mappings_mean_the_same():
    base = Recipe.named("lstm2-fo")
    strings = ["training.max_length=none", " decoder.parts = grandparents, siblings"]
    dotted = {"training.max_length": None, "decoder.parts": ["siblings", "grandparents"]}
    nested = {"training": {"max_length": None}, "decoder": {"parts": "siblings,grandparents"}}
    assert base.override(strings) == base.override(dotted) == base.override(nested) != base


def test_a_recipe_is_frozen_and_survives_json():
    recipe = Recipe.named("sparse-to")
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
    assert Recipe.named("lstm1-fo").override(recipe.model_dump(mode="json")) == recipe
    with pytest.raises(pydantic.ValidationError):
        recipe.training.epochs = 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epochs", "expected KEY=VALUE"),
        ("epochs=3", "did you mean training.epochs"),
        ("encoder.hash_bits=20", "unknown setting 'encoder.hash_bits'; this recipe has .*layers"),
        ("encoder.layers=0", "encoder.layers='0': Input should be greater than 0"),
        ("encoder=cnn", "'lstm' or 'sparse'"),
        ("training.learning_rate=nan", "training.learning_rate='nan'"),
        ("decoder.parts=uncles", "'siblings', 'grandparents' or 'grand_siblings'"),
        ("decoder=mst", "mst scores arcs only"),
        ("decoder=beam", "'eisner' or 'mst' or 'pointer'"),
        ("decoder=pointer", "needs units=characters"),
        ("loss=heads", "trains arcs only"),
        ("units=characters", "cannot read them"),
        ("pretrained.groups=0", "pretrained.groups='0'"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(JaxparseError, match=message):
        Recipe.named("lstm2-so").override([setting])


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(JaxparseError, match=r"'lstm3-fo'.*lstm1-fo.*sparse-to"):
        Recipe.named("lstm3-fo")


@pytest.mark.parametrize("name", ["char-pointer", "char-eisner"])
def test_character_recipes_have_their_papers_settings(name):
    recipe = Recipe.named(name)
    encoder, training = recipe.encoder, recipe.training
    assert (encoder.word_size, encoder.layers, encoder.lstm_size) == (500, 3, 512)
    assert (encoder.pointer_size, encoder.mlp_size, encoder.label_size) == (512, 512, 128)
    assert (training.batch_size, training.learning_rate, encoder.dropout) == (32, 0.001, 0.33)
    assert (training.decay, training.clip, training.beta2) == (0.75, 5, 0.9)


def test_only_the_end_of_several_groups_of_settings_has_to_be_valid():
    recipe = Recipe.named("default").override(
        ["decoder.parts=siblings"], ["decoder=eisner", "loss=crf"]
    )
    assert (recipe.decoder.kind, recipe.decoder.parts) == ("eisner", ("siblings",))


def test_none_can_be_spelled_out_and_the_kind_can_come_last():
    settings = {"encoder": {"hash_bits": 9, "kind": "sparse"}, "training.max_length": "none"}
    recipe = Recipe.named("lstm2-fo").override(settings)
    assert (recipe.encoder.hash_bits, recipe.training.max_length) == (9, None)


def test_an_older_key_sets_each_component_that_it_stood_for():
    base = Recipe.named("default")
    old = base.override(["encoder.dropout=0.1", "encoder.mlp_size=7", "encoder.tagger=false"])
    rates = [each.dropout for each in (old.encoder, old.scorer, old.tagger, old.pretrained)]
    assert (rates, old.scorer.mlp_size, old.tagger.mlp_size) == ([0.1] * 4, 7, 7)
    assert (old.encoder.tagger, old.encoder.model_dump()["mlp_size"]) == (False, 7)
    assert Recipe(name="mine", encoder=old.encoder).scorer == old.scorer
    assert base.override(base.settings()) == base
    copied = base.encoder.model_copy(update={"dropout": 0.1, "mlp_size": 7, "tagger": False})
    assert base.model_copy(update={"encoder": copied}) == old


def test_a_dump_has_the_newer_keys_only_where_the_older_ones_cannot_say_it():
    base = Recipe.named("default")
    changed = base.override(["tagger.dropout=0.5", "training.max_cells=99"])
    expected = base.model_dump() | {"tagger": {"dropout": 0.5}}
    expected["training"]["max_cells"] = 99
    assert changed.model_dump() == expected
    assert Recipe.model_validate(expected) == base.override(expected) == changed


def test_the_sparse_encoder_has_no_neural_components_to_keep():
    sparse = Recipe.named("default").override(["encoder=sparse"])
    assert sparse.model_dump()["encoder"] == {"kind": "sparse", "hash_bits": 22}
    assert sparse.override(["encoder=lstm"]).scorer == Recipe(name="study").scorer
    with pytest.raises(JaxparseError, match=r"unknown setting 'scorer\.kind'"):
        sparse.override(["scorer=biaffine"])
