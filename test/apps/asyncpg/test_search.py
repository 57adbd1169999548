import asyncio
import os
import unittest

from store import MessageStore

TEAMS = [9001, 9002, 9003]
EVENTS = ["deploy", "outage", "lunch", "retro"]


class MessageStoreTest(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.store = await MessageStore.open(os.environ["DATABASE_URL"])
        self.addAsyncCleanup(self.store.close)
        for team_id in TEAMS:
            bodies = [f"{event} today {team_id}-{n}" for event in EVENTS for n in range(3)]
            await self.store.add(team_id, bodies)

    async def test_keeps_teams_apart_when_they_search_at_the_same_time(self):
        async def check(team_id, event):
            found = await self.store.search(team_id, f"{event} today")
            self.assertEqual([row["team_id"] for row in found], [team_id] * 7)
            self.assertIn(event, found[0]["body"])

        await asyncio.gather(*(check(team_id, event) for event in EVENTS for team_id in TEAMS))


if __name__ == "__main__":
    unittest.main()
