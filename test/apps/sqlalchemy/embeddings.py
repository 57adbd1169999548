import hashlib
import math

DIMENSIONS = 32


def embed(text):
    """Stands in for an embedding service. Texts that share words get vectors that are close together."""
    hashes = [hashlib.sha512(word.encode()).digest() for word in text.split()]
    sums = [sum(digest[i] - 127.5 for digest in hashes) for i in range(DIMENSIONS)]
    length = math.hypot(*sums)
    return [round(value / length, 6) for value in sums]
