import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { addPages, openStore, retrieve } from './store.js';

const CUSTOMERS = ['acme', 'globex', 'initech'];

describe('retrieve', () => {
  let store;

  before(async () => {
    store = await openStore();
    for (const customer of CUSTOMERS) {
      for (const subject of ['refunds', 'shipping', 'warranty']) {
        const pages = [1, 2, 3, 4].map((n) => `about ${subject} ${customer}-${n}`);
        await addPages(store, customer, `${subject}.pdf`, pages);
      }
    }
  });

  after(() => store.end());

  for (const customer of CUSTOMERS) {
    it(`finds the pages of ${customer}`, async () => {
      for (const subject of ['refunds', 'warranty']) {
        const found = await retrieve(store, customer, `about ${subject}`);
        assert.equal(found.length, 6);
        assert.ok(found.every((page) => page.metadata.customer === customer));
        assert.equal(found[0].metadata.source, `${subject}.pdf`);
      }
    });
  }
});
