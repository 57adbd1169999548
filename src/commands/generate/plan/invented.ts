import { isGeneratedCorpus } from '../../../core/index.js';
import { INVENTED_UUID, type PreparedProject } from '../../../corpus/index.js';
import type { Candidate } from '../../../project/index.js';
import { errorAt, tokenize } from '../../../sql/index.js';

/** A generated scope is such a UUID, or a name and a number. */
const LOOKS_INVENTED = new RegExp(
  String.raw`(?<![\p{L}\p{N}_-])(?:${INVENTED_UUID}[0-9a-f]{12}|(?<name>[\p{L}\p{N}_]+)-\d+)(?![\p{L}\p{N}_-])`,
  'gu',
);

/** Refuses a scope that was copied from a report on generated rows. A plain number cannot be told. */
export function checkNothingInvented(
  { ddl, replacements, settings }: Candidate,
  prepared: PreparedProject,
): void {
  const { project } = prepared;
  if (!project.corpora.some(isGeneratedCorpus)) return;
  const names = namesOfScopes(prepared);
  const listed = Object.values(project.realScopes).flat(2);
  const own = [...project.schema.sources, ...project.queries.map(({ source }) => source)];
  const isReal = (value: string) =>
    listed.includes(value) || own.some(({ text }) => text.includes(`'${value}'`));

  for (const source of [...[...ddl, ...settings].map((each) => each.source), ...replacements.values()]) {
    for (const token of tokenize(source).tokens.filter(({ text }) => /^(E?'|\$)/i.test(text))) {
      for (const { 0: value, groups: { name } = {} } of token.text.matchAll(LOOKS_INVENTED)) {
        if (isReal(value) || (name !== undefined && !names.has(name))) continue;
        const help = 'use -- advisor: for-each, or list it under generate.scopes if production has it too';
        throw errorAt(
          source,
          token.start,
          `${value} is a scope that was invented for a generated corpus`,
          help,
        );
      }
    }
  }
}

/** A value is named after its column or JSON key, or after a column that a join or a foreign key makes equal to that. */
function namesOfScopes({ queries, schema }: PreparedProject): Set<string> {
  const written = queries.flatMap(({ scopes, whole }) => [
    ...scopes.map(({ sql }) => sql),
    whole.script.source.text,
  ]);
  return new Set([
    ...written.flatMap((sql) => sql.match(/[\p{L}\p{N}_]+/gu) ?? []),
    ...schema.catalog.tables.flatMap(({ foreignKeys }) =>
      foreignKeys.flatMap((key) => [...key.columns, ...key.parentColumns]),
    ),
  ]);
}
