import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { parseConfig } from '../../src/project/config/read.js';
import { answerOrError, holds, hostile } from './support.js';

const CONFIG = {
  schema: { migrations: 'm', placeholders: { a: 1 } },
  queries: { recall: { sql: 'q.sql', params: { 1: 'vector', 2: { value: [1, { a: null }] } } } },
  corpora: { a: { kind: 'realistic', rows: 10 } },
  traffic: { scopes: { tenant: { 7: 0.5 } } },
  generate: { scopes: { tenant: ['a', [1, 2]] } },
  allow: ['index'],
};
const PIECES = [
  ...[
    '&a ',
    '*a',
    '<<: *a',
    '<<: ',
    '? ',
    ': ',
    '- ',
    '\n  ',
    '\n---\n',
    '|\n',
    '#',
    '~',
    '.inf',
    '0x1f',
    '1e400',
  ],
  ...[
    '!!set ',
    '!!omap ',
    '!!binary ',
    '!!timestamp ',
    '!x ',
    '%YAML 1.1\n---\n',
    '__proto__',
    'constructor',
    ...'[]{},"\'',
  ],
];
const styles = fc
  .constantFrom('block', 'flow')
  .map((collectionStyle) => stringify(CONFIG, { collectionStyle }));

test('any text gives a config with a query, or a clear error', () =>
  holds(hostile(styles, PIECES), async (text) => {
    const answer = await answerOrError({ file: 'advisor.yaml', text }, parseConfig);
    if (answer) expect(Object.keys(answer.config.queries)).not.toEqual([]);
  }));
