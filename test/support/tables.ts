import { findSearch } from '../../src/sql/search/search.js';

const column = (name, type, notNull = false) => ({ name, type, notNull });

const TABLES = [
  {
    name: 'notes',
    columns: [
      column('id', 'int8', true),
      column('tenant', 'text'),
      column('status', 'varchar'),
      column('rank', 'int4'),
      column('live', 'bool'),
      column('meta', 'jsonb'),
      column('removed_at', 'timestamptz'),
      column('embedding', 'vector'),
    ],
  },
  { name: 'owners', columns: [column('id', 'int8', true), column('tenant', 'text')] },
];

/** Finds a statement's search against a made-up catalog. The SQL reader needs no database. */
export function searchIn(text) {
  return findSearch({ file: 'q.sql', text }, findTable);
}

export const findTable = (_, name) => TABLES.find((table) => table.name === name);
