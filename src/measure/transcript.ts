// One probe as a script that psql can run, with its plan.
import { withoutPasswords, type ReplayedPass } from '../core/index.js';
import type { Probe } from '../corpus/index.js';
import {
  currentMasking,
  HIDDEN_VECTOR,
  prepareAndExecuteSql,
  type BoundQuery,
  type QuerySetting,
  type SettingOverrides,
  type StatementInput,
} from '../postgres/index.js';
import { parseScript } from '../sql/index.js';
import { explain } from './explain.js';
import type { ProbeRun } from './observe.js';
import { planActuals } from './plan.js';
import type { Pass } from './run.js';
import { checkPlanRows } from './self-checks.js';
import { subjectSetupSql, type Subject } from './subject.js';

/** The statement, and then the fallback if that fired. */
export async function makeTranscript(
  subject: Subject,
  outcome: ProbeRun,
  corpus: string,
): Promise<ReplayedPass[]> {
  const { probe, overrides, first, second } = outcome;
  const passes = [await told(subject, probe, overrides, first, corpus)];
  if (second && subject.fallback) {
    passes.push(await told({ ...subject, statement: subject.fallback }, probe, {}, second, corpus));
  }
  return passes;
}

async function told(
  subject: Subject,
  probe: Probe,
  overrides: SettingOverrides,
  pass: Pass,
  corpus: string,
): Promise<ReplayedPass> {
  const { rows, buffers, text } = planActuals(await explain(subject, probe, overrides, { analyze: true }));
  checkPlanRows(subject, rows, pass.returnedRows);
  const sql = withoutPasswords(scriptOf(subject, published(subject.query, probe, corpus), overrides));
  return { sql, plan: withoutPasswords(text), rows, scannedRows: pass.scannedRows, buffers };
}

/**
 * What the script binds. Its text cannot be masked afterwards, since nothing there tells a scope's value
 * from a setting's. The vector of a live probe is a sampled row's, moved a little, and so is left out.
 */
function published(query: BoundQuery, probe: Probe, corpus: string): StatementInput & { query: BoundQuery } {
  const masking = currentMasking();
  if (!masking || masking.showsNames) return { ...probe, query };
  const { mask } = masking;
  const scope = Object.entries(probe.scope).map(
    ([sql, value]) => [sql, value && mask.value(value, corpus)] as const,
  );
  const parameters = query.parameters.map((parameter) =>
    parameter.kind === 'vector' && masking.known.corpora.get(corpus)
      ? { ...parameter, kind: 'value' as const, value: HIDDEN_VECTOR }
      : parameter,
  );
  return { vector: probe.vector, scope: Object.fromEntries(scope), query: { ...query, parameters } };
}

function scriptOf(
  subject: Subject,
  { query, ...probe }: StatementInput & { query: BoundQuery },
  overrides: SettingOverrides,
): string {
  const { session, statement } = subject;
  const { source } = statement;
  const setup = subjectSetupSql(subject, probe.scope, overrides, {
    ...session,
    settings: session.settings.map(withoutPassword),
  });
  const { prefix, call } = prepareAndExecuteSql('probe', query, probe);
  // The last token, so that neither a semicolon nor a comment follows it.
  const end = parseScript(source).tokens.findLast(({ text }) => text !== ';')?.end;
  return [
    'BEGIN;',
    setup.trim().replaceAll(', pg_catalog.set_config(', ',\n  pg_catalog.set_config('),
    prefix,
    `${source.text.slice(0, end).trim()};`,
    `${call};`,
    'DEALLOCATE probe;',
    'ROLLBACK;',
  ].join('\n');
}

/** As an argument of set_config, nothing beside a value shows it to be a password. */
function withoutPassword(setting: QuerySetting): QuerySetting {
  return /password/i.test(setting.name) ? { ...setting, value: '***' } : setting;
}
