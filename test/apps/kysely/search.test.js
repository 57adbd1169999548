import assert from 'node:assert/strict';
import fs from 'node:fs/promises';
import path from 'node:path';
import { after, before, describe, it } from 'node:test';
import { FileMigrationProvider, Migrator } from 'kysely';
import { db, recall, remember } from './store.js';

const USERS = [101, 102, 103];
const HOBBIES = ['cycling', 'chess', 'baking', 'jazz'];

describe('recall', () => {
  before(async () => {
    const provider = new FileMigrationProvider({ fs, path, migrationFolder: path.resolve('migrations') });
    const { error } = await new Migrator({ db, provider }).migrateToLatest();
    assert.ifError(error);
    for (const userId of USERS) {
      await remember(
        userId,
        HOBBIES.flatMap((hobby) => [1, 2, 3].map((n) => `likes ${hobby} ${userId}-${n}`)),
      );
    }
  });

  after(() => db.destroy());

  it('keeps users apart when they search at the same time', async () => {
    const check = async (userId, hobby) => {
      const found = await recall(userId, `likes ${hobby}`);
      assert.equal(found.length, 5);
      assert.ok(found.every((memory) => memory.user_id === userId));
      assert.ok(found[0].fact.includes(hobby));
    };
    await Promise.all(HOBBIES.flatMap((hobby) => USERS.map((userId) => check(userId, hobby))));
  });
});
