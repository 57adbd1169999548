// Finds the application's search statements, and makes up starter files where it has none.
import { posix } from 'node:path';
import { METHOD_PATTERN, unlessRefused, type Position } from '../../core/index.js';
import {
  callPattern,
  chooseReferenceName,
  extractStatements,
  isDescriptiveName,
  isSelect,
  isSqlFile,
  isSqlOrSourceFile,
  isStarter,
  MADE_UP_CALL_COMMENT,
  MADE_UP_COMMENT,
  readMatchingFiles,
  type FoundStatement,
} from '../../project/index.js';
import {
  DISTANCE_PATTERN,
  isVectorIndex,
  OPERATOR_CLASS_NAMES,
  parseExpression,
  positionAt,
  printName,
  readConstant,
  uncastNode,
  type Catalog,
  type Column,
  type Routine,
  type StatementTemplate,
  type Table,
} from '../../sql/index.js';
import type { DraftQuery, DraftSchema } from './draft.js';

/** A statement that may be one of the application's searches. */
export interface LikelySearch extends Pick<DraftQuery, 'name' | 'sql' | 'starter' | 'guess' | 'settings'> {
  readonly position: Position;
  readonly text: string;
  /** For a call of a function: the default of each argument, if that default is a constant. */
  readonly defaults?: readonly (string | null | undefined)[];
  /** @throws AdvisorError if only running the code would show the statement's full text. */
  readonly read: () => StatementTemplate;
}

const SCAN_SETTING = new RegExp(
  String.raw`\b(${METHOD_PATTERN}\.\w+)(?:\s*=|\s+TO\b|'\s*,)\s*'?(\d+|\w+_order|off)\b`,
  'gi',
);

const SCOPE_NAME =
  /^(?:tenant|org|organi[sz]ation|account|workspace|team|project|user|owner|namespace|collection)_?(?:id)?$/i;
const STAND_IN_ROLE = 'advisor_app';

/** SQL that supplies what a schema lacks, and runs before it. */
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

/** Finds the statements that use a vector distance or call one of these functions. Nothing is imported or run. */
export async function findStatements(
  root: string,
  files: readonly string[],
  functions: readonly Routine[],
): Promise<LikelySearch[]> {
  const readable = files.filter(isSqlOrSourceFile);
  const patterns = [DISTANCE_PATTERN, ...functions.map(({ name }) => callPattern(name))];
  const pattern = new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

  const sources = (await readMatchingFiles(root, readable, pattern)).filter((source) => !isStarter(source));
  return sources.flatMap((source) => {
    // A file in another dialect of SQL may fail to tokenize, and is then skipped.
    const statements = unlessRefused(() => extractStatements(source)) ?? [];
    // In code, even a fragment of a search is reported. In an SQL file, anything but a SELECT is likely to be DDL.
    const searches = statements.filter(
      (each) => pattern.test(each.roughText) && (isSelect(each) || !isSqlFile(source.file)),
    );
    return searches.flatMap((statement) => {
      const isWholeFile = isSqlFile(source.file) && statements.length === 1;
      const own = chooseReferenceName(statement, statements);
      if (own === undefined && !isWholeFile) return [];
      const stem = posix.basename(source.file).replace(/\..*/, '');
      return {
        name: own !== undefined && isDescriptiveName(own) ? own : stem,
        sql: isWholeFile ? source.file : `${source.file}#${own ?? ''}`,
        settings: scanSettingsBeside(statement),
        position: positionAt(source, statement.offset),
        text: statement.roughText,
        read: statement.read,
      };
    });
  });
}

/** Makes up a call of a search function. A client such as Supabase's calls one without any SQL in the application. */
export function callStarter({ schema, name, arguments: inputs }: Routine, folder: string): LikelySearch {
  const isNamed = inputs.every((input) => /^[a-z_]\w*$/i.test(input.name));
  const values = inputs.map((input, index) =>
    isNamed ? `  ${printName(input.name)} => :${input.name}` : `  $${index + 1}`,
  );
  const call = `SELECT *\nFROM ${printName(schema)}.${printName(name)}(\n${values.join(',\n')}\n)`;
  return {
    ...starter(folder, name, MADE_UP_CALL_COMMENT, call),
    defaults: inputs.map((input) => parseConstant(input.default)),
  };
}

/** Makes up a plain search of one column, with the operator, expression and predicate of its index. */
export function searchStarter(
  table: Table,
  column: Column,
  { indexes }: Catalog,
  folder: string,
): LikelySearch {
  const index = indexes.find(
    (each) => isVectorIndex(each) && each.table === table.oid && each.columns.includes(column.name),
  );
  const [, expression, type, metric = 'l2'] =
    /USING \w+ \((\(.*\)|\S+?)(?: (?:\S+\.)?(\w+?)_([a-z\d]+)_ops)?\)(?: WITH| WHERE|$)/.exec(
      index?.definition ?? '',
    ) ?? [];
  const [indexed] = Object.entries(OPERATOR_CLASS_NAMES).find(([, name]) => name === metric) ?? [];
  let operator: string | undefined;
  if (column.type === 'bit') operator = indexed?.replace('<->', '<~>');
  else if (index && type !== 'bit') operator = indexed;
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
  return starter(folder, `${table.name}_${column.name}`, MADE_UP_COMMENT, lines.join('\n'));
}

/** Makes up a generic search, for when init has found no statement and no schema to base one on. */
export function exampleStarter(folder: string): LikelySearch {
  const sql = 'SELECT id\nFROM items\nWHERE tenant_id = :tenant_id\nORDER BY embedding <=> :query\nLIMIT 10';
  return starter(folder, 'recall', MADE_UP_COMMENT, sql);
}

/** Adds SQL to the starter that runs before the schema. */
export function withBefore({ value, starter }: DraftSchema, sql: string, folder: string): DraftSchema {
  const file = `${folder}/before.sql`;
  return {
    value: { ...value, before: [file] },
    starter: { file, text: starter ? `${starter.text}\n${sql}` : sql },
  };
}

/**
 * The index scan settings that are made beside a statement. A setting made elsewhere is ignored, because it may
 * not apply to this statement, and assuming that it does could turn a failure into a pass.
 */
function scanSettingsBeside({ nearbySql }: FoundStatement): DraftQuery['settings'] {
  return Object.fromEntries(
    [...nearbySql().join('\n').matchAll(SCAN_SETTING)].map(([, name = '', value = '']) => [
      name.toLowerCase(),
      { value, guess: 'it is set beside the statement' },
    ]),
  );
}

function starter(folder: string, name: string, comment: string, sql: string): LikelySearch {
  const source = { file: `${folder}/${name.replace(/[^\w-]/g, '_')}.sql`, text: `-- ${comment}\n${sql}\n` };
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

function parseConstant(sql: string | null): string | null | undefined {
  const node = sql === null ? undefined : uncastNode(parseExpression(sql).node);
  return node && 'A_Const' in node ? readConstant(node.A_Const).value : undefined;
}
