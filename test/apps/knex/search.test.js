import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { deleteTicket, findSimilarTickets, knex, openTickets } from './store.js';

const ACCOUNTS = [7, 42];
const PARTS = ['printer', 'laptop', 'network'];

describe('findSimilarTickets', () => {
  const deleted = new Set();

  before(async () => {
    await knex.migrate.latest();
    for (const accountId of ACCOUNTS) {
      const subjects = Array.from(
        { length: 18 },
        (_, n) => `${PARTS[n % PARTS.length]} fails ${accountId}-${n}`,
      );
      const [{ id }] = await openTickets(accountId, subjects);
      await deleteTicket(id);
      deleted.add(id);
    }
  });

  after(async () => {
    await knex.migrate.rollback({}, true);
    await knex.destroy();
  });

  for (const accountId of ACCOUNTS) {
    it(`finds the tickets of account ${accountId} that are not deleted`, async () => {
      for (const part of PARTS) {
        const found = await findSimilarTickets(accountId, `${part} fails`);
        assert.equal(found.length, 15);
        assert.ok(found.every((ticket) => ticket.account_id === accountId && !deleted.has(ticket.id)));
        assert.ok(found[0].subject.startsWith(part));
      }
    });
  }
});
