from django.test import TestCase

from .models import Recipe
from .store import add_recipes, search_recipes

SITES = ["weeknight", "vegan", "campfire"]
DISHES = ["soup", "curry", "salad"]


class SearchRecipesTest(TestCase):
    @classmethod
    def setUpTestData(cls):
        for site in SITES:
            add_recipes(site, [f"quick {dish} {site}-{n}" for dish in DISHES for n in range(4)])
            add_recipes(site, [f"quick soup {site}-draft"], status=Recipe.Status.DRAFT)

    def test_finds_published_recipes_of_the_site(self):
        for site in SITES:
            found = search_recipes(site, "quick soup")
            self.assertEqual(len(found), 10)
            self.assertEqual({(recipe.site, recipe.status) for recipe in found}, {(site, "published")})

    def test_puts_the_nearest_recipe_first(self):
        for site in SITES:
            self.assertIn("curry", search_recipes(site, "quick curry")[0].title)
