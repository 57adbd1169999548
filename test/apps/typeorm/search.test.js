import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { dataSource } from './data-source.js';
import { addProducts, searchProducts, withdrawProduct } from './store.js';

const SHOPS = ['3d9a7b10-58c4-4e2f-a6b1-0c7e92f4d511', 'a47c0e83-1b6d-49f5-8e32-d5b8f1a06c22'];
const KINDS = ['kettle', 'lamp', 'rug'];

describe('searchProducts', () => {
  before(async () => {
    await dataSource.initialize();
    await dataSource.runMigrations();
    for (const [shop, shopId] of SHOPS.entries()) {
      const names = Array.from({ length: 18 }, (_, n) => `blue ${KINDS[n % KINDS.length]} ${shop}-${n}`);
      const [first] = await addProducts(shopId, names);
      await withdrawProduct(first.id);
    }
  });

  after(async () => {
    await dataSource.dropDatabase();
    await dataSource.destroy();
  });

  for (const shopId of SHOPS) {
    it(`finds the products that ${shopId} sells`, async () => {
      for (const kind of KINDS) {
        const found = await searchProducts(shopId, `blue ${kind}`);
        assert.equal(found.length, 12);
        assert.ok(found.every((product) => product.shopId === shopId && product.deletedAt === null));
        assert.ok(found[0].name.includes(kind));
      }
    });
  }
});
