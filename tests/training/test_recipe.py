import pytest

from curvelens.models.errors import RecipeError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.tasks.registry import built_in_recipes


@pytest.mark.parametrize("name", sorted(set(built_in_recipes()) - {"distil-teacher"}))
def test_built_in_recipes_are_on_a_curved_space(name):
    recipe = load_recipe(name)
    if hasattr(recipe.model, "space") and recipe.model.head != "kernel":
        assert recipe.model.space == "sphere"
    else:
        assert KERNELS[recipe.geometry.kernel].space == "poincare"


def test_overrides_are_typed():
    recipe = load_recipe("classify", ["model.head=arcface", "model.input_size=[32, 16]", "schedule.epochs = 3"])
    assert (recipe.model.head, recipe.model.input_size, recipe.schedule.epochs) == ("arcface", (32, 16), 3)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("schedule.epoks=3", "schedule.epoks: unknown key"),
        ("schedule.epochs=0", "schedule.epochs"),
        ("model.head=arcfase", "model.head"),
        ("data.group_pattern=(", "group_pattern"),
        ("task=smear", "smear"),
        ("epochs", "key=value"),
    ],
)
def test_a_mistake_is_refused_by_name(override, cause):
    with pytest.raises(RecipeError, match=cause):
        load_recipe("classify", [override])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "r.toml").write_bytes('seed = 7\r\n[card]\r\nsummary = "Café"\r\n'.encode(encoding))
    recipe = load_recipe(str(tmp_path / "r.toml"))
    assert (recipe.seed, recipe.card.summary) == (7, "Café")
