from sqlalchemy import select

from embeddings import embed
from models import Passage

MIN_SIMILARITY = 0.2


def add_passages(session, project_id, bodies):
    session.add_all(Passage(project_id=project_id, body=body, embedding=embed(body)) for body in bodies)


def search_passages(session, project_id, question, limit=10):
    distance = Passage.embedding.cosine_distance(embed(question))
    similarity = 1 - distance
    statement = (
        select(Passage.id, Passage.project_id, Passage.body, similarity.label("similarity"))
        .where(Passage.project_id == project_id, similarity > MIN_SIMILARITY)
        .order_by(distance)
        .limit(limit)
    )
    return session.execute(statement).all()
