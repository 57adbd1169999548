// SQL that init writes where the project has none that it can point at.
import { MADE_UP_CALL_COMMENT, MADE_UP_COMMENT } from '../../project/index.js';
import {
  isVectorIndex,
  parseExpression,
  printName,
  readConstant,
  uncastNode,
  type Catalog,
  type Column,
  type Routine,
  type Table,
} from '../../sql/index.js';
import type { DraftSchema, InitWorkspace } from './draft.js';
import type { LikelySearch } from './find-statements.js';

/** By the middle of an operator class's name. */
const OPERATORS: Partial<Record<string, string>> = {
  l2: '<->',
  ip: '<#>',
  cosine: '<=>',
  l1: '<+>',
  hamming: '<~>',
  jaccard: '<%>',
};
const SCOPE_NAME =
  /^(?:tenant|org|organi[sz]ation|account|workspace|team|project|user|owner|namespace|collection)_?(?:id)?$/i;
const STAND_IN_ROLE = 'advisor_app';

/** The call that a client such as Supabase's makes, which leaves no SQL in the application. */
export function callStarter(
  { schema, name, arguments: inputs }: Routine,
  workspace: InitWorkspace,
): LikelySearch {
  const isNamed = inputs.every((input) => /^[a-z_]\w*$/i.test(input.name));
  const values = inputs.map((input, index) =>
    isNamed ? `  ${printName(input.name)} => :${input.name}` : `  $${index + 1}`,
  );
  const call = `SELECT *\nFROM ${printName(schema)}.${printName(name)}(\n${values.join(',\n')}\n)`;
  return {
    ...starter(workspace, name, MADE_UP_CALL_COMMENT, call),
    defaults: inputs.map((input) => constantIn(input.default)),
  };
}

/** A plain search of one column, in the form that its index serves. */
export function searchStarter(
  table: Table,
  column: Column,
  { indexes }: Catalog,
  workspace: InitWorkspace,
): LikelySearch {
  const index = indexes.find(
    (each) => isVectorIndex(each) && each.table === table.oid && each.columns.includes(column.name),
  );
  const [, expression, type, metric = 'l2'] =
    /USING \w+ \((\(.*\)|\S+?)(?: (?:\S+\.)?(\w+?)_([a-z\d]+)_ops)?\)(?: WITH| WHERE|$)/.exec(
      index?.definition ?? '',
    ) ?? [];
  const operator =
    column.type === 'bit'
      ? (OPERATORS[metric] ?? '').replace('<->', '<~>')
      : index && type !== 'bit'
        ? OPERATORS[metric]
        : '<=>';
  const stored = expression && type !== 'bit' ? expression : printName(column.name);

  const scope = table.columns.find(({ name }) => SCOPE_NAME.test(name));
  const conditions = [
    ...(scope ? [`${printName(scope.name)} = :${scope.name}`] : []),
    ...(index?.predicate ? [`(${index.predicate})`] : []),
  ];
  const lines = [
    `SELECT ${(table.key ?? []).map(printName).join(', ') || '*'}`,
    `FROM ${table.sqlName}`,
    ...(conditions.length > 0 ? [`WHERE ${conditions.join(' AND ')}`] : []),
    `ORDER BY ${stored} ${operator ?? '<=>'} :query`,
    'LIMIT 10',
  ];
  return starter(workspace, `${table.name}_${column.name}`, MADE_UP_COMMENT, lines.join('\n'));
}

export function exampleStarter(workspace: InitWorkspace): LikelySearch {
  const sql = 'SELECT id\nFROM items\nWHERE tenant_id = :tenant_id\nORDER BY embedding <=> :query\nLIMIT 10';
  return starter(workspace, 'recall', MADE_UP_COMMENT, sql);
}

export const BEFORE_SQL = {
  extension:
    '-- The schema counts on pgvector being installed already.\nCREATE EXTENSION IF NOT EXISTS vector;\n',
  role: `-- The schema has row-level security, but no role that reads under it. This role stands in for the application's.
-- If the application bypasses the policies, as the tables' owner does, give its queries bypassRls: true and no role.
CREATE ROLE ${STAND_IN_ROLE};
ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO ${STAND_IN_ROLE};
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ${STAND_IN_ROLE};
`,
};

/** The schema, with some SQL to run ahead of it. */
export function withBefore(
  { value, starter }: DraftSchema,
  sql: string,
  { starters }: InitWorkspace,
): DraftSchema {
  const file = `${starters}/before.sql`;
  return {
    value: { ...value, before: [file] },
    starter: { file, text: starter ? `${starter.text}\n${sql}` : sql },
  };
}

function starter({ starters }: InitWorkspace, name: string, comment: string, sql: string): LikelySearch {
  const source = { file: `${starters}/${name.replace(/[^\w-]/g, '_')}.sql`, text: `-- ${comment}\n${sql}\n` };
  return {
    name,
    sql: source.file,
    starter: source,
    guess: comment,
    position: source,
    text: sql,
    read: () => ({ source }),
  };
}

function constantIn(sql: string | null): string | null | undefined {
  const node = sql === null ? undefined : uncastNode(parseExpression(sql).node);
  return node && 'A_Const' in node ? readConstant(node.A_Const).value : undefined;
}
