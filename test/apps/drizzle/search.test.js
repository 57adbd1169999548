import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { migrate } from 'drizzle-orm/postgres-js/migrator';
import { addArticles, db, searchArticles } from './store.js';

const ORGS = [
  '0b6f1c52-7d0e-4a53-9c1e-3f5a8d2b7e01',
  '5e2a9d14-c3b8-4f67-8a20-91d4e6c0f302',
  'c81d4e7a-26f9-4b05-b3d8-7a0e5c9f1403',
];
const TOPICS = ['billing', 'invoices', 'passwords', 'exports'];

describe('searchArticles', () => {
  before(async () => {
    await migrate(db, { migrationsFolder: 'drizzle' });
    for (const [org, orgId] of ORGS.entries()) {
      const drafts = Array.from({ length: 13 }, (_, n) => ({
        title: `${TOPICS[n % TOPICS.length]} guide ${org}-${n}`,
        status: n === 12 ? 'draft' : 'published',
      }));
      await addArticles(orgId, drafts);
    }
  });

  after(() => db.$client.end());

  for (const orgId of ORGS) {
    it(`finds the articles of ${orgId}`, async () => {
      for (const topic of ['billing', 'exports']) {
        const found = await searchArticles(orgId, `${topic} guide`);
        assert.equal(found.length, 10);
        assert.ok(found.every((article) => article.orgId === orgId));
        assert.ok(found[0].title.startsWith(topic));
      }
    });
  }
});
