import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { addDocument, prisma, searchChunks } from './store.js';

const WORKSPACES = ['ws_acme', 'ws_globex', 'ws_initech'];

describe('searchChunks', () => {
  before(async () => {
    for (const workspaceId of WORKSPACES) {
      for (const subject of ['holidays', 'expenses', 'security']) {
        const paragraphs = [1, 2, 3, 4].map((n) => `${subject} policy ${workspaceId}-${n}`);
        await addDocument(workspaceId, subject, paragraphs);
      }
    }
  });

  after(() => prisma.$disconnect());

  for (const workspaceId of WORKSPACES) {
    it(`finds the chunks of ${workspaceId} with their document's title`, async () => {
      for (const subject of ['holidays', 'security']) {
        const found = await searchChunks(workspaceId, `${subject} policy`);
        assert.equal(found.length, 8);
        assert.ok(found.every((chunk) => chunk.content.includes(workspaceId)));
        assert.equal(found[0].title, subject);
      }
    });
  }
});
