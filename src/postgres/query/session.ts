import { identifier, literal } from '../../sql/index.js';
import type { Session } from '../session.js';
import type { BoundQuery, QuerySetting, Scope, StatementSetup } from './query.js';

export type SettingOverrides = Readonly<Record<string, string>>;

/** What one run of a statement is given. */
export interface StatementInput {
  /** In pgvector's text form. */
  readonly vector: string | null;
  readonly scope: Scope;
}

/** SQL that puts a transaction in the application's place. */
export function setupSql(
  { role, settings }: StatementSetup,
  scope: Scope,
  overrides: SettingOverrides = {},
): string {
  const calls = [
    // Plans stay as production's, but run in this process, whose counters are the ones that are read.
    setConfigSql('max_parallel_workers', '0'),
    ...settings.map((setting) => setConfigSql(setting.name, settingValue(setting, scope))),
    ...Object.entries(overrides).map(([name, value]) => setConfigSql(name, value)),
  ];
  return `SELECT ${calls.join(', ')};${role === undefined ? '' : ` SET LOCAL ROLE ${identifier(role)};`}`;
}

export function setConfigSql(name: string, value: string | null): string {
  return `pg_catalog.set_config(${literal(name)}, ${literal(value)}, true)`;
}

export function settingValue({ value }: QuerySetting, scope: Scope): string | null {
  return typeof value === 'string' ? value : (scope[value.sql] ?? null);
}

/** The parameters of one run. Their types are always sent, so an edited statement need not use them all. */
export function bindParameters(
  { parameters }: BoundQuery,
  { vector, scope }: StatementInput,
): { types: number[]; values: (string | null)[] } {
  const values = parameters.map((parameter) => {
    if (parameter.kind === 'value') return parameter.value;
    if (parameter.kind === 'vector') return vector && vectorAs(parameter.type, vector);
    const isArray = parameter.type.endsWith('[]');
    const value = scope[parameter.scope.sql] ?? null;
    return isArray && value !== null && !value.startsWith('{') ? arrayLiteral([value]) : value;
  });
  return { types: parameters.map(({ typeOid }) => typeOid), values };
}

/** The same by name: what goes before the statement's text, and what then runs it. */
export function prepareAndExecuteSql(
  name: string,
  query: BoundQuery,
  input: StatementInput,
): { prefix: string; call: string } {
  const listed = (items: readonly string[]) => (items.length > 0 ? ` (${items.join(', ')})` : '');
  return {
    prefix: `PREPARE ${name}${listed(query.parameters.map(({ sqlType }) => sqlType))} AS`,
    call: `EXECUTE ${name}${listed(bindParameters(query, input).values.map(literal))}`,
  };
}

/** A probe is of the column's type. An application may send it as an array, or quantise on its own side. */
function vectorAs(type: string, text: string): string {
  if (!text.startsWith('[')) {
    return ['vector', 'halfvec'].includes(type) && !text.startsWith('{')
      ? `[${text.split('').join()}]`
      : text;
  }
  if (type.endsWith('[]')) return `{${text.slice(1, -1)}}`;
  if (type !== 'bit' && type !== 'varbit') return text;
  return (JSON.parse(text) as number[]).map((value) => Number(value > 0)).join('');
}

export function arrayLiteral(items: readonly (string | null)[]): string {
  return `{${items.map((item) => (item === null ? 'NULL' : `"${item.replace(/["\\]/g, '\\$&')}"`)).join(',')}}`;
}

/** Until its library is loaded, a session accepts any `hnsw.*` name and value. */
export async function loadPgvector(database: Session, vectorSchema: string): Promise<void> {
  await database.query(`SELECT '[1]'::${vectorSchema}.vector`);
}

export async function useSearchPath(database: Session, schemas: readonly string[]): Promise<void> {
  await database.query(`SET search_path = ${schemas.map(identifier).join(', ') || "''"}`);
}
