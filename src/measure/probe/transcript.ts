// Writes one probe out as a script that psql can run, together with its plan.
import { withoutPasswords, type ReplayedPass } from '../../core/index.js';
import type { Probe } from '../../corpus/index.js';
import {
  currentMasking,
  HIDDEN_VECTOR,
  prepareAndExecuteSql,
  type BoundQuery,
  type Scope,
  type SettingOverrides,
  type StatementInput,
} from '../../postgres/index.js';
import { parseScript } from '../../sql/index.js';
import type { ProbeRun } from './observe.js';
import type { Pass } from './pass.js';
import { explainPass } from './self-checks.js';
import { subjectSetupSql, type Subject } from './subject.js';

/** Returns the script and plan of the statement, and then those of the fallback if it ran. */
export async function makeTranscript(
  subject: Subject,
  { probe, overrides, first, second }: ProbeRun,
  corpus: string,
): Promise<ReplayedPass[]> {
  const transcribe = async (
    subject: Subject,
    overrides: SettingOverrides,
    pass: Pass,
  ): Promise<ReplayedPass> => {
    const { rows, buffers, text } = await explainPass(subject, probe, overrides, pass);
    const sql = withoutPasswords(psqlScript(subject, maskInput(subject.query, probe, corpus), overrides));
    return { sql, plan: withoutPasswords(text), rows, scannedRows: pass.scannedRows, buffers };
  };
  const passes = [await transcribe(subject, overrides, first)];
  if (second && subject.fallback) {
    passes.push(await transcribe({ ...subject, statement: subject.fallback }, {}, second));
  }
  return passes;
}

/**
 * Masks the values that the script binds. The finished script cannot be masked, because its text does not tell a
 * scope's value from a setting's. A live probe's vector is close to that of a real row, so it is hidden too.
 */
function maskInput(query: BoundQuery, probe: Probe, corpus: string): StatementInput & { query: BoundQuery } {
  const masking = currentMasking();
  if (!masking || masking.showsNames) return { ...probe, query };
  const { mask } = masking;
  const maskAll = (values: Scope) =>
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [name, value && mask.value(value, corpus)]),
    );
  const parameters = query.parameters.map((parameter) =>
    parameter.kind === 'vector' && masking.known.corpora.get(corpus)
      ? { ...parameter, kind: 'value' as const, value: HIDDEN_VECTOR }
      : parameter,
  );
  return {
    vector: probe.vector,
    scope: maskAll(probe.scope),
    row: maskAll(probe.row ?? {}),
    query: { ...query, parameters },
  };
}

function psqlScript(
  subject: Subject,
  { query, ...input }: StatementInput & { query: BoundQuery },
  overrides: SettingOverrides,
): string {
  const { source } = subject.statement;
  // Once a password is an argument of set_config, withoutPasswords cannot recognise it, so it is hidden here.
  const settings = subject.setup.settings.map((each) =>
    /password/i.test(each.name) ? { ...each, value: '***' } : each,
  );
  const setup = subjectSetupSql(subject, input.scope, overrides, { ...subject.setup, settings });
  const { prefix, call } = prepareAndExecuteSql('probe', query, input);
  // The statement is cut after its last token, which drops any semicolon or comment at its end.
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
