import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { containing, failureOf, RECALL, run, schemaSql } from '../support/project.js';

const schema = (text) => ({ files: { 'schema.sql': text } });
const recall = (text) => ({ files: { 'recall.sql': text } });
const migration = (name, text) => ({
  config: { schema: { migrations: 'migrations' } },
  files: { 'migrations/1_notes.sql': schemaSql(), [`migrations/${name}`]: text },
});
const csv = (...lines) => ({
  config: { corpora: { own: { kind: 'file', path: 'rows.csv' } } },
  files: { 'schema.sql': schemaSql(2), 'rows.csv': lines.join('\n') },
});

/** The title, the project, where the error points, its cause and its fix. */
const CASES = [
  [
    'an unparsable statement',
    recall("SELECT 'é' FROM notes\nWHERE ORDER BY 1"),
    'recall.sql:2:7',
    'syntax error at or near "ORDER"',
    'correct the SQL',
  ],
  [
    'a missing vector column',
    recall(RECALL.replaceAll('embedding', 'embeding')),
    'recall.sql:3:23',
    'column "embeding" does not exist',
    'notes.embedding',
  ],
  [
    'a schema with no vector column',
    schema('CREATE EXTENSION vector; CREATE TABLE notes (id int);'),
    'advisor.yaml:1:1',
    'no table in it has a vector column',
    'add the column',
  ],
  [
    'a schema without pgvector',
    schema('CREATE TABLE notes (id int);'),
    'advisor.yaml:1:1',
    'pgvector is not installed',
    'CREATE EXTENSION vector',
  ],
  [
    'a vector column before pgvector',
    schema('\nCREATE TABLE notes (v vector(2));'),
    'schema.sql:2:23',
    'type "vector" does not exist',
    'CREATE EXTENSION vector',
  ],
  [
    'an extension that is not there, and that the searched table needs',
    schema(
      'CREATE EXTENSION vector; CREATE EXTENSION no_such_thing;\nCREATE TABLE notes (a thing, v vector(2));',
    ),
    'schema.sql:2:1',
    'does not have no_such_thing',
    '--server',
  ],
  [
    'a schema that reaches outside',
    schema('DROP DATABASE postgres;'),
    'schema.sql:1:1',
    'outside its own database',
    'leave this statement out',
  ],
  [
    'a failing SQL migration',
    migration('2_bad.sql', '-- Up Migration\nSELECT 1;\nALTER TABLE nots ADD x int;\n-- Down Migration'),
    'migrations/2_bad.sql:3:1',
    'relation "nots" does not exist',
    'correct the migration',
  ],
  [
    'a JS migration whose SQL fails',
    migration('2_bad.cjs', "exports.up = (pgm) => {\n  pgm.sql('SELECT nope');\n};"),
    'migrations/2_bad.cjs:2:19',
    'column "nope" does not exist',
    'correct the migration',
  ],
  [
    'a TS migration that throws',
    migration('2_bad.ts', "export function up(): void {\n  throw new Error('no API key');\n}"),
    'migrations/2_bad.ts:2',
    'no API key',
    'correct the migration',
  ],
  [
    'a statement that is no search',
    recall('SELECT id FROM notes'),
    'recall.sql:1:1',
    'no vector search',
    'ORDER BY embedding <=> $1',
  ],
  [
    'a parameter that cannot be inferred',
    recall(RECALL.replace('WHERE', 'WHERE id > $3 AND')),
    'advisor.yaml:4:3',
    'does not say what value $3',
    '3: { value: ... }',
  ],
  [
    'a misspelt scope',
    { query: { params: { 2: { scope: 'tenat' } } } },
    'advisor.yaml:6:5',
    'the scope tenat cannot be read',
    'did you mean tenant?',
  ],
  [
    'a misspelt planner setting',
    { config: { postgres: { settings: { random_page_cots: 1 } } } },
    'advisor.yaml:13:5',
    'no setting random_page_cots',
    'random_page_cost?',
  ],
  [
    'a filter that no generated row meets',
    recall(RECALL.replace('WHERE', "WHERE md5(content) = 'x' AND")),
    'advisor.yaml:7:3',
    "notes.content that meets md5(content) = 'x'",
    'columns: { notes.content: ',
  ],
  [
    'a CSV column that the table lacks',
    csv('tenat,embedding', 'a,"[1,2]"'),
    'rows.csv:1',
    'has no column tenat',
    'did you mean tenant?',
  ],
  [
    'a CSV vector of the wrong width',
    csv('tenant,embedding', 'a,"[1,2]"', '', 'a,"[1,2,3]"'),
    'rows.csv:4',
    '3 dimensions, and 2 were expected',
    'width',
  ],
  ['a CSV file of a header alone', csv('tenant,embedding'), 'rows.csv:1', 'no rows', 'export'],
  ['a CSV vector with NaN', csv('tenant,embedding', 'a,"[1,NaN]"'), 'rows.csv:2', '"NaN"', 'correct it'],
  [
    'a CSV vector without its quotes',
    csv('tenant,embedding', 'a,[1,2]'),
    'rows.csv:2',
    '3 fields, and the header has 2',
    'double quotes',
  ],
  [
    'a CSV row that the table refuses',
    csv('id,tenant,embedding', '1,a,"[1,2]"', '2,a,"[1,2]"', '1,a,"[1,2]"', '3,a,"[1,2]"'),
    'rows.csv:4',
    'duplicate key',
    'correct the row',
  ],
];

onFastestEngine('bad input', (engine) => {
  test.each(CASES)('%s', async (_, project, place, cause, fix) => {
    const { file, line, column, message, help } = await failureOf(run(engine, project));
    expect({ place: [file, line, column].filter(Boolean).join(':'), message, help }).toEqual({
      place,
      message: containing(cause),
      help: containing(fix),
    });
  });
});
