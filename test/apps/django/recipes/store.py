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
        cursor.execute("SET LOCAL hnsw.iterative_scan = strict_order")
        cursor.execute("SET LOCAL hnsw.ef_search = 200")
        cursor.execute("SET LOCAL hnsw.max_scan_tuples = 1000000")
        cursor.execute("SET LOCAL hnsw.scan_mem_multiplier = 16")
        return list(nearest)
