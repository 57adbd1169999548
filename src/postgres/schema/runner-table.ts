// Supplies the history table that a migration runner creates before its first migration.
import type { Migrations } from '../../project/index.js';
import { withoutComments, type Source } from '../../sql/index.js';

/**
 * The SQL that creates the runner's history table, if the migrations or the scripts after them refer to it. A project
 * that creates a table of that name keeps its own, since its runner may be set to use another name.
 */
export function runnerTableScript(
  { layout, list }: Migrations,
  after: readonly Source[],
): Source | undefined {
  if (!layout.historyTable) return undefined;
  const { schema, name, columns } = layout.historyTable;
  const mention = new RegExp(
    schema ? String.raw`\b${schema}"?\.|\bSCHEMA\s+"?${schema}\b|\b${name}` : String.raw`\b${name}`,
    'i',
  );
  const text = [...list.flatMap(({ up }) => up.map(({ sql }) => sql)), ...after]
    .filter((source) => mention.test(source.text))
    .map((source) => withoutComments(source.text))
    .join('\n');
  if (!mention.test(text)) return undefined;

  const creation = (kind: string, object: string) =>
    new RegExp(String.raw`\bCREATE\s+${kind}\s+(IF\s+NOT\s+EXISTS\s+)?${object}\b`, 'gi');
  const qualifier = schema ? String.raw`"?${schema}"?\.` : String.raw`(?:"?public"?\.)?`;
  // IF NOT EXISTS does not clash with the runner's table, so it only counts if nothing has needed the table before.
  const firstUse = text.search(new RegExp(String.raw`\b${name}\b`, 'i'));
  const isOwn = [...text.matchAll(creation('TABLE', `${qualifier}"?${name}`))].some(
    ({ 0: head, 1: ifNotExists, index }) =>
      !ifNotExists || (index <= firstUse && firstUse < index + head.length),
  );
  const hasOwnSchema =
    schema !== undefined && [...text.matchAll(creation('SCHEMA', `"?${schema}`))].some((match) => !match[1]);
  if (isOwn || hasOwnSchema) return undefined;

  const table = `CREATE TABLE IF NOT EXISTS ${schema ? `${schema}.` : ''}${name} (${columns});`;
  return {
    file: `the history table of ${layout.id}`,
    text: schema ? `CREATE SCHEMA IF NOT EXISTS ${schema};\n${table}` : table,
  };
}
