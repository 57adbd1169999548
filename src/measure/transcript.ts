// One probe as a script that psql can run, with its plan.
import type { Probe } from '../corpus/slices.js';
import { withoutPasswords } from '../errors.js';
import type { Setting } from '../query/query.js';
import { prepared, type Overrides } from '../query/session.js';
import type { ReplayedPass } from '../report/replay.js';
import { parseScript } from '../sql/parse.js';
import { explain } from './explain.js';
import type { Outcome } from './observe.js';
import { actualsOf } from './plan.js';
import type { Pass } from './run.js';
import { checkPlanRows } from './self-checks.js';
import { enterAs, type Subject } from './subject.js';

/** The statement, and then the fallback if that fired. */
export async function transcriptOf(subject: Subject, outcome: Outcome): Promise<ReplayedPass[]> {
  const { probe, overrides, first, second } = outcome;
  const passes = [await told(subject, probe, overrides, first)];
  if (second && subject.fallback) {
    passes.push(await told({ ...subject, statement: subject.fallback }, probe, {}, second));
  }
  return passes;
}

async function told(subject: Subject, probe: Probe, overrides: Overrides, pass: Pass): Promise<ReplayedPass> {
  const { rows, buffers, text } = actualsOf(await explain(subject, probe, overrides, { analyze: true }));
  checkPlanRows(subject, rows, pass.returnedRows);
  const sql = withoutPasswords(scriptOf(subject, probe, overrides));
  return { sql, plan: withoutPasswords(text), rows, scannedRows: pass.scannedRows, buffers };
}

function scriptOf(subject: Subject, probe: Probe, overrides: Overrides): string {
  const { query, session, statement } = subject;
  const { source } = statement;
  const setup = enterAs(subject, probe.scope, overrides, {
    ...session,
    settings: session.settings.map(masked),
  });
  const { prefix, call } = prepared('probe', query, probe);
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
function masked(setting: Setting): Setting {
  return /password/i.test(setting.name) ? { ...setting, value: '***' } : setting;
}
