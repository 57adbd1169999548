import type { ApplicationChange } from '../../core/index.js';
import type { Candidate, Project } from '../../project/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import type { ReportEntry } from './evidence.js';
import { canBeStored } from './plan/settings.js';
import { oneLineLiteral } from './sql-text.js';

/** What no migration can do, ready to paste, with the application's own placeholders. */
export function applicationChanges(
  candidate: Candidate,
  entry: ReportEntry,
  { queries }: Project,
): ApplicationChange[] {
  const own = candidate.settings.filter((setting) => !canBeStored(setting, queries));
  return queries.flatMap(({ name: query, source, placeholders }) => {
    const settings = own.filter((setting) => setting.queries.includes(query));
    const rewritten = candidate.replacements.get(query);
    const parts = [
      ['setting', settings.map(({ name, value }) => setLocal(name, value)).join('\n')],
      ['statement', rewritten && restorePlaceholders(rewritten.text, placeholders)],
      ['fallback', candidate.fallback && entry.fallbacks.find((each) => each.query === query)?.sql],
    ] as const;
    return parts.flatMap(([kind, sql]) => (sql ? { query, file: source.file, kind, sql } : []));
  });
}

/** SET would take a quoted list for one name. */
function setLocal(name: string, value: string): string {
  const isPlain = /^[a-z_][\w.]*$/.test(name) && !value.includes(',');
  if (!isPlain) return `SELECT set_config(${oneLineLiteral(name)}, ${oneLineLiteral(value)}, true);`;
  return `SET LOCAL ${name} = ${/^(\d+(\.\d+)?|on|off|\w+_order)$/.test(value) ? value : oneLineLiteral(value)};`;
}
