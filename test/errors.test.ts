import { expect, it } from 'vitest';
import { withoutPasswords } from '../src/core/errors.js';
import { parseScript } from '../src/sql/syntax/parse.js';
import { failureOf } from './support/project.js';

it.each([
  "CREATE ROLE app PASSWORD 'hunter2'",
  'PGPASSWORD=hunter2 psql',
  'DB_PASSWORD=hunter2',
  "password='a hunter2'",
  'password = hunter2',
  '{"password":"hunter2"}',
  'password: hunter2',
  'postgres://app:hunter2@db/app',
  'postgres://app:a/hunter2@db/app',
])('the password is hidden in %s', (text) => {
  expect(withoutPasswords(text)).not.toContain('hunter');
  expect(withoutPasswords(text)).toHaveLength(text.length);
});

it.each(['password authentication failed for user "app"', 'postgres://app@db:5432/app'])(
  '%s has none',
  (text) => {
    expect(withoutPasswords(text)).toBe(text);
  },
);

it.each(["CREATE ROLE app PASSWORD 'hunter2;", 'CREATE ROLE app PASSWORD "hunter2";'])(
  'a syntax error in %s does not quote it',
  async (text) => {
    expect((await failureOf(() => parseScript({ file: 'roles.sql', text }))).message).toMatch(
      /at or near \W+$/,
    );
  },
);
