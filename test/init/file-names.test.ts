// @module-tag integration
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { init, lint } from '../../src/index.js';
import { inFolder, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { confirmStatements } from './support.js';

const search = (name) => `CREATE FUNCTION ${name}(query vector) RETURNS SETOF notes LANGUAGE sql STABLE
  AS $$ SELECT * FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> query LIMIT 10 $$;`;

test('each starter gets a file that Windows and macOS can keep apart', () => {
  const names = ['"Find"', 'find', 'aux', 'before', '"検索"', '"類似"'];
  const schema = [schemaSql(), ...names.map((name) => search(name))].join('\n');
  return inFolder({ 'schema.sql': schema }, async (root) => {
    const options = { ...anyEngine, config: join(root, 'advisor.yaml') };
    await init(options);
    const files = readdirSync(join(root, 'advisor')).map((name) => name.toLowerCase());
    expect(files.sort()).toEqual([
      '__.sql',
      '___2.sql',
      'aux_2.sql',
      'before_2.sql',
      'find.sql',
      'find_2.sql',
    ]);
    confirmStatements(root, 'advisor');
    expect((await lint(options)).queries.map(({ indexes }) => indexes.length)).toEqual(names.map(() => 1));
  });
});
