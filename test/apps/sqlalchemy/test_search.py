import unittest

from alembic import command
from alembic.config import Config

from database import Session, engine
from store import MIN_SIMILARITY, add_passages, search_passages

PROJECTS = [1, 2, 3]
SUBJECTS = ["enzymes", "glaciers", "comets"]


class SearchPassagesTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        command.upgrade(Config("alembic.ini"), "head")
        cls.addClassCleanup(engine.dispose)
        with Session.begin() as session:
            for project_id in PROJECTS:
                bodies = [f"{subject} study {project_id}-{n}" for subject in SUBJECTS for n in range(4)]
                add_passages(session, project_id, bodies)

    def test_finds_similar_passages_of_the_project(self):
        for project_id in PROJECTS:
            for subject in SUBJECTS:
                with self.subTest(project_id=project_id, subject=subject), Session() as session:
                    found = search_passages(session, project_id, f"{subject} study")
                    self.assertEqual({row.project_id for row in found}, {project_id})
                    self.assertIn(subject, found[0].body)
                    self.assertGreater(found[-1].similarity, MIN_SIMILARITY)


if __name__ == "__main__":
    unittest.main()
