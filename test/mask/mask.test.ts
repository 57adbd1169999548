import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { readKeyFile, readKeyVariable } from '../../src/postgres/mask/boundary.js';
import { LiveValues } from '../../src/postgres/mask/live-values.js';
import { Mask } from '../../src/postgres/mask/mask.js';
import { containing, failureOf, inFolder } from '../support/project.js';

const OWN_SQL = `SELECT id FROM notes WHERE tenant = $2 AND kind = 'a' AND version=2 LIMIT 10`;

/** A mask for a run that has read these tenants from the corpus `live`, and `generated` from `typical`. */
function maskOf(tenants, { generated = [], key = 'key', indexes = [] } = {}) {
  const known = new LiveValues();
  const project = {
    schema: { sources: [] },
    queries: [{ name: 'recall', source: { text: OWN_SQL } }],
    candidates: [],
    corpora: [
      { name: 'live', kind: 'database' },
      { name: 'typical', kind: 'realistic' },
    ],
    inputs: {},
  };
  const scope = { label: 'tenant' };
  const setup = { settings: [{ name: 'app.tenant', value: scope }] };
  known.noteStatement({ parameters: [], scopes: [scope], setup }, project, {});
  const rowsOf = (values) => values.map((tenant) => ({ scope: { tenant } }));
  known.noteScopes('live', rowsOf(tenants));
  known.noteScopes('typical', rowsOf(generated));
  known.noteCatalog({
    tables: [],
    indexes: indexes.map((name) => ({ name, predicate: `tenant = '${name}'`, columns: [] })),
  });
  return new Mask(known, () => key);
}

const starred = (text) => text.replace(/masked-[\da-f]{10}/g, '*');
const TENANTS = [
  '1',
  '2',
  '10',
  '40',
  '-7',
  'a',
  'large',
  'pass',
  'acme',
  'acme corp',
  `o'b\\x`,
  'Zed@ex.com',
];

test.each([
  ['1 of 10 rows for tenant = 10, at 1.00.', '1 of 10 rows for tenant = *, at 1.00.'],
  ['Tenant = large gets "large scopes, far"', 'Tenant = * gets "large scopes, far"'],
  ['tenant = acme corp, near', 'tenant = *, near'],
  ['tenant = -7, tenant = 100, tenant = 1.5', 'tenant = *, tenant = 100, tenant = 1.5'],
  [`tenant = o'b\\x: the scan's 40 rows`, `tenant = *: the scan's 40 rows`],
  ['SET hnsw.ef_search = 40, WITH (m = 10)', 'SET hnsw.ef_search = 40, WITH (m = 10)'],
  [`WITH (m='10') WHERE (tenant = '10'::bigint)`, `WITH (m='10') WHERE (tenant = '*'::bigint)`],
  [`WHERE tenant = ANY (ARRAY[1, 40]) AND kind = 'a'`, `WHERE tenant = ANY (ARRAY[*, *]) AND kind = 'a'`],
  [
    'app.tenant was set to 40, and hnsw.ef_search was set to 40',
    'app.tenant was set to *, and hnsw.ef_search was set to 40',
  ],
  ['app.user was set to Zed@ex.com', 'app.user was set to *'],
])('in prose, %s', (text, expected) => {
  expect(starred(maskOf(TENANTS).text(text))).toBe(expected);
});

test.each([
  ['Limit  (cost=40 rows=10 loops=2)', 'Limit  (cost=40 rows=10 loops=2)'],
  [
    `((tenant)::text = 'a'::text) AND (kind = 'a'::text)`,
    `((tenant)::text = '*'::text) AND (kind = 'a'::text)`,
  ],
  ['((t.id = 10) AND (version = 2))', '((t.id = *) AND (version = 2))'],
  ['(40 = n.tenant)', '(* = n.tenant)'],
  [`(tenant = ANY ('{1,40}'::bigint[]))`, `(tenant = ANY ('{*,*}'::bigint[]))`],
  [`(tags && '{"o''b\\\\x"}'::text[])`, `(tags && '{"*"}'::text[])`],
  [`(meta @> '{"org": "acme"}'::jsonb)`, `(meta @> '{"org": "*"}'::jsonb)`],
  [`(path ~~ 'ACME/%'::text)`, `(path ~~ '*/%'::text)`],
  [`(age < '1 mon'::interval)`, `(age < '1 mon'::interval)`],
  [`(embedding <=> '{1:0.5}/9'::sparsevec)`, `(embedding <=> '[...]'::sparsevec)`],
])('in a plan, %s', (text, expected) => {
  expect(starred(maskOf(TENANTS).data({ corpus: 'live', text }).text)).toBe(expected);
});

test('a field that happens to equal a tenant is left, and one that holds a scope is masked', () => {
  const mask = maskOf(TENANTS);
  const kept = { verdict: 'pass', rows: 10, settings: [{ value: '40' }], sql: OWN_SQL };
  expect(mask.data(kept)).toEqual(kept);
  expect(mask.data({ scope: { tenant: '10' }, scopes: [{ value: 'pass' }] })).toEqual({
    scope: { tenant: mask.value('10') },
    scopes: [{ value: mask.value('pass') }],
  });
});

test.each([
  [
    'message',
    '1 covers rows, and 1 more is lost through 10: 1 of 10 rows.',
    '* covers rows, and 1 more is lost through *: 1 of 10 rows.',
  ],
  ['message', 'It reads acme through a parameter.', 'It reads * through a parameter.'],
  ['text', 'Index Scan using 10 on notes  (cost=10 rows=1)', 'Index Scan using * on notes  (cost=10 rows=1)'],
  ['index', 'pass', '*'],
  ['index', 'notes_a_idx', 'notes_a_idx'],
  ['verdict', 'pass', 'pass'],
])('with indexes that are named after their tenants, the %s "%s"', (field, text, expected) => {
  expect(starred(maskOf(TENANTS, { indexes: TENANTS }).data({ [field]: text })[field])).toBe(expected);
});

test('a stand-in depends on the value and the key alone', () => {
  const standIn = maskOf(TENANTS).value('acme');
  expect(standIn).toMatch(/^masked-[\da-f]{10}$/);
  expect(maskOf(['acme']).text('tenant = acme')).toBe(`tenant = ${standIn}`);
  expect(maskOf(['acme'], { key: 'other' }).value('acme')).not.toBe(standIn);
});

test.each([
  'Seen on "large scopes, far" of CORPUS in 1 build.',
  'This was measured in 1 index build on the CORPUS test rows.',
])("a generated tenant does not give away the live tenant's stand-in: %s", (where) => {
  const mask = maskOf(['1'], { generated: ['1'] });
  const about = (corpus) => `tenant = 1. ${where.replace('CORPUS', corpus)}`;
  expect(mask.text(about('typical'))).toBe(about('typical'));
  expect(mask.text(about('live'))).toContain(mask.value('1', 'live'));
  expect(starred(mask.text('tenant = 1'))).toBe('tenant = *');
  expect(mask.text('tenant = 1')).not.toContain(mask.value('1', 'live'));
});

describe('the key', () => {
  afterEach(() => vi.unstubAllEnvs());

  test.skipIf(process.platform !== 'linux')('is made once, and only its owner can read it', () =>
    inFolder({ file: '' }, (root) => {
      const notice = vi.fn();
      vi.stubEnv('XDG_CONFIG_HOME', root);
      const key = readKeyFile(notice);
      expect(readKeyFile(notice)).toBe(key);
      expect(readFileSync(join(root, 'advisor/mask-key'), 'utf8')).toMatch(/^[\da-f]{64}\n$/);
      expect(statSync(join(root, 'advisor/mask-key')).mode & 0o077).toBe(0);
      expect(notice).not.toHaveBeenCalled();

      vi.stubEnv('XDG_CONFIG_HOME', join(root, 'file'));
      expect(readKeyFile(notice)).not.toBe(readKeyFile(notice));
      expect(notice).toHaveBeenCalledWith(containing('Set ADVISOR_MASK_KEY'));
    }),
  );

  test('is refused if it could be guessed', async () => {
    vi.stubEnv('ADVISOR_MASK_KEY', 'secret');
    expect((await failureOf(readKeyVariable)).message).toContain('fewer than 32 characters');
  });
});
