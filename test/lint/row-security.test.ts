import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { HNSW, lintOf, NEAREST } from '../support/lint.js';
import { containing, failureOf } from '../support/project.js';

const secure = (table, condition = "tenant = current_setting('app.tenant', true)") =>
  `ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON ${table} USING (${condition})`;
const role = (name, attributes = '') =>
  `CREATE ROLE ${name} ${attributes}; GRANT SELECT ON notes, owners TO ${name}`;
const where = (condition) => NEAREST.replace('ORDER', `WHERE ${condition} ORDER`);
const near = (clause) => `CREATE FUNCTION near(q vector) RETURNS SETOF notes LANGUAGE sql STABLE ${clause}
  AS 'SELECT * FROM notes ORDER BY embedding <=> q LIMIT 10'`;
const FORCE = 'ALTER TABLE notes FORCE ROW LEVEL SECURITY';
const OWNED = `CREATE FUNCTION owned(n bigint) RETURNS bool LANGUAGE plpgsql STABLE AS $$ BEGIN
  IF n IS NULL THEN RETURN false; END IF; RETURN EXISTS (SELECT FROM owners WHERE id = n); END $$`;
const CALL = 'SELECT id FROM near($1)';

const BYPASSED = {
  'the searched table': ['notes', { migrations: [secure('notes')] }],
  'a table that forces it': ['notes', { migrations: [secure('notes'), FORCE] }],
  'a table in a subquery': [
    'owners',
    { migrations: [secure('owners')], sql: where('id IN (SELECT id FROM owners GROUP BY id)') },
  ],
  'a table that a function searches': ['notes', { migrations: [secure('notes'), near('')], sql: CALL }],
  "a table that a filter's function reads": [
    'owners',
    {
      migrations: [
        secure('owners'),
        `CREATE FUNCTION owned(n bigint) RETURNS bool LANGUAGE sql STABLE AS 'SELECT EXISTS (SELECT 1 FROM owners o WHERE o.id = n)'`,
      ],
      sql: where('owned(id)'),
    },
  ],
  'a table that a PL/pgSQL helper reads': [
    'owners',
    { migrations: [secure('owners'), OWNED], sql: where('owned(id)') },
  ],
  "a table that a view's helper reads as the caller": [
    'owners',
    {
      migrations: [secure('owners'), OWNED, 'CREATE VIEW mine AS SELECT id FROM notes WHERE owned(id)'],
      sql: where('id IN (SELECT id FROM mine)'),
    },
  ],
  'a table that a function reads around one that runs as its owner': [
    'owners',
    {
      migrations: [
        secure('owners'),
        near('SECURITY DEFINER'),
        `CREATE FUNCTION mine(q vector) RETURNS SETOF notes LANGUAGE sql STABLE
         AS 'SELECT n.* FROM near(q) n JOIN owners USING (id)'`,
      ],
      sql: 'SELECT id FROM mine($1)',
    },
  ],
  'a table behind a view that runs as its caller': [
    'owners',
    {
      migrations: [secure('owners'), 'CREATE VIEW mine WITH (security_invoker) AS SELECT id FROM owners'],
      sql: where('id IN (SELECT id FROM mine)'),
    },
  ],
  'a table that is joined to a function that runs as its owner': [
    'owners',
    { migrations: [secure('owners'), near('SECURITY DEFINER')], sql: `${CALL} JOIN owners USING (id)` },
  ],
};

const ACCEPTED = {
  'a role that the policy binds': {
    migrations: [secure('notes'), role('rls_reader')],
    query: { role: 'rls_reader' },
  },
  'a role that owns the table': {
    migrations: [secure('notes'), role('rls_owner'), 'ALTER TABLE notes OWNER TO rls_owner'],
    query: { role: 'rls_owner' },
  },
  bypassRls: { migrations: [secure('notes'), FORCE], query: { bypassRls: true } },
  'a policy that lets every row through': { migrations: [secure('notes', 'true')] },
  'no policy, so that only a role that bypasses can read': {
    migrations: ['ALTER TABLE notes ENABLE ROW LEVEL SECURITY'],
  },
  'a helper that runs as its owner': {
    migrations: [secure('owners'), `${OWNED} SECURITY DEFINER`],
    sql: where('owned(id)'),
  },
  'a policy on a table that it does not read': { migrations: [secure('owners')] },
};

onFastestEngine('row-level security', (engine) => {
  const lint = (project) => lintOf(engine, { ...project, migrations: [HNSW, ...project.migrations] });

  test.each(Object.entries(BYPASSED))('on %s needs a role', async (_, [table, project]) => {
    expect(await failureOf(lint(project))).toMatchObject({
      file: 'advisor.yaml',
      message: containing(`${table} has row-level security`),
      help: expect.stringMatching(/add role.*bypassRls: true/),
    });
  });

  test.each(Object.entries(ACCEPTED))('is no obstacle with %s', async (_, project) => {
    expect(await lint(project)).toMatchObject({ findings: [], caveats: [] });
  });

  test('does not bind a function that runs as its owner, unless it is forced', async () => {
    const migrations = [secure('notes'), near('SECURITY DEFINER')];
    expect((await lint({ migrations, sql: CALL })).caveats).toEqual([containing('near runs as its owner')]);
    expect(await failureOf(lint({ migrations: [...migrations, FORCE], sql: CALL }))).toMatchObject({
      help: containing("give near production's owner"),
    });
  });

  test("needs the owner of a filter's view over a table that forces it", async () => {
    const migrations = [
      secure('owners'),
      FORCE.replace('notes', 'owners'),
      'CREATE VIEW mine AS SELECT id FROM owners',
    ];
    expect(await failureOf(lint({ migrations, sql: where('id IN (SELECT id FROM mine)') }))).toMatchObject({
      help: containing("give mine production's owner"),
    });
  });

  test('refuses bypassRls beside a role that the policy binds', async () => {
    const query = { role: 'rls_bound', bypassRls: true };
    expect(await failureOf(lint({ migrations: [secure('notes'), role('rls_bound')], query }))).toMatchObject({
      message: containing('the policies of notes apply to rls_bound'),
    });
  });
});
