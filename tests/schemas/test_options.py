import pickle

import pytest

import epistore
from epistore.schemas.options.keywords import Keywords
from epistore.schemas.recipe import OPTIONS


def test_the_typed_keywords_are_the_declared_options():
    assert set(Keywords.__annotations__) == set(epistore.Recipe.__struct_fields__), "update keywords.py"


def test_help_on_the_recipe_explains_every_option():
    assert [name for name in OPTIONS if f"{name}: " not in epistore.Recipe.__doc__] == []
    assert "seed: The seed of that draw. Default: 42." in epistore.Recipe.__doc__


def test_text_is_parsed_and_the_recipe_pickles():
    given = {"keep": "a, b", "resize": "8x6", "stick_range": "±5", "split_on": "done", "episodes": range(2)}
    recipe = epistore.Recipe.of(given)
    assert pickle.loads(pickle.dumps(recipe)).changed() == {
        "keep": ("a", "b"),
        "resize": (8, 6),
        "stick_range": (-5.0, 5.0),
        "split_on": "terminal",
        "episodes": ("0", "1"),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"items": "rows"}, "--items cannot be 'rows'.*\nChoose steps, episodes or envs."),
        ({"gamma": 2}, "--gamma must be from 0 to 1, but is 2.0."),
        ({"quality": 50, "images": "raw"}, "--quality applies only to JPEG"),
        ({"row_layout": "a:1,a:2"}, "--row-layout takes distinct"),
        ({"columns": "a,a"}, "--columns names a field twice"),
        ({"gama": 1}, "Did you mean 'gamma'"),
    ],
)
def test_a_wrong_value_names_its_flag(options, message):
    with pytest.raises(epistore.UsageError, match=message):
        epistore.Recipe.of(options)
