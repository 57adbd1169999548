import os
import unittest
from uuid import UUID

from store import ClauseStore

TENANTS = [UUID("6c1e8f24-90ab-4d37-b5c2-48e7a3d1f901"), UUID("e29b5a70-4c1d-4863-9f0e-b6d3c87a2502")]
TOPICS = ["liability", "termination", "payment", "privacy"]


class ClauseStoreTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.store = ClauseStore(os.environ["DATABASE_URL"])
        cls.addClassCleanup(cls.store.close)
        for tenant, tenant_id in enumerate(TENANTS):
            cls.store.add(tenant_id, [f"{topic} terms {tenant}-{n}" for topic in TOPICS for n in range(5)])

    def test_finds_only_the_clauses_of_the_tenant(self):
        for tenant_id in TENANTS:
            for topic in TOPICS:
                with self.subTest(tenant_id=tenant_id, topic=topic):
                    found = self.store.search(tenant_id, f"{topic} terms")
                    self.assertEqual({row["tenant_id"] for row in found}, {tenant_id})
                    self.assertIn(topic, found[0]["wording"])


if __name__ == "__main__":
    unittest.main()
