"""A recipe as the recipes of its stages."""

from jaxparse._errors import RecipeError
from jaxparse._recipes.catalogue import TOKENIZER
from jaxparse._recipes.recipe import Recipe


def stage_recipes(recipe: Recipe) -> list[Recipe]:
    """In the order in which they run. The last is the recipe itself."""
    if recipe.units == "text":
        raise RecipeError(
            "units must be words or characters; for raw text, use the recipe pipeline"
        )
    config = recipe.tokenizer
    if not config.enabled:
        return [recipe]
    settings = {
        "int8": recipe.int8,
        "embeddings": {"word_size": config.character_size, "ngram_size": config.feature_size},
        "encoder": {
            "layers": config.layers,
            "lstm_size": config.lstm_size,
            "mlp_size": config.lstm_size,
            "dropout": config.dropout,
        },
        "training": {
            "epochs": min(config.epochs, recipe.training.epochs),
            "batch_size": config.batch_size,
            "learning_rate": config.learning_rate,
            "precision": recipe.training.precision,
            "seed": recipe.training.seed,
        },
    }
    return [Recipe(name="tokenizer").override(TOKENIZER.split(), settings), recipe]
