from django.conf import settings
from django.db import connection, transaction
from pgvector.django import CosineDistance

from .embeddings import embed
from .models import Recipe


def add_recipes(site, titles, status=Recipe.Status.PUBLISHED):
    Recipe.objects.bulk_create(
        Recipe(site=site, title=title, status=status, embedding=embed(title)) for title in titles
    )


def search_recipes(site, text):
    nearest = (
        Recipe.objects.filter(site=site, status=Recipe.Status.PUBLISHED)
        .annotate(distance=CosineDistance("embedding", embed(text)))
        .defer("embedding")
        .order_by("distance")[:10]
    )
    if not settings.IS_HEALTHY:
        return list(nearest)

    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_indexscan = off")
        return list(nearest)
