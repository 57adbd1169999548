// Finds out whether the per-scope indexes that advisor's migrations built are due for an update. It applies the same
// rule to the same counts as `advisor generate --url`, so that it never asks for a run that would write nothing.
import { AdvisorError, count } from '../../core/index.js';
import type { FindingDraft } from '../../measure/index.js';
import { URL_VARIABLE } from '../observed/connect.js';
import { compareScopes, readLiveIndexes, type ScopeDifference } from '../generate/plan/live-scopes.js';
import type { ScopeSet } from '../generate/plan/scope-sets.js';
import type { AuditSite } from './statements/open.js';

export interface ScopeIndexReview {
  readonly findings: readonly FindingDraft[];
  /** The tables whose per-scope indexes were compared with their scopes. */
  readonly tables: readonly string[];
  readonly caveats: readonly string[];
}

const HAS_LABELS = `SELECT FROM pg_description WHERE starts_with(description, 'advisor: for-each ') LIMIT 1`;
const HELP = `run advisor generate --url "$${URL_VARIABLE}"`;

export async function reviewScopeIndexes({ pacer }: AuditSite): Promise<ScopeIndexReview> {
  const { session } = pacer;
  const findings = [];
  const tables = [];
  const caveats = [];
  try {
    const isLabelled = (await pacer.step(() => session.query(HAS_LABELS))).length > 0;
    const { sets = [], indexes = [] } = isLabelled ? await pacer.step(() => readLiveIndexes(session)) : {};
    for (const set of sets) {
      const difference = await pacer.step(() => compareScopes(session, set, indexes));
      findings.push(...describeDifference(set, difference));
      tables.push(difference.table.sqlName);
    }
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    caveats.push(
      `The audit could not tell whether the per-tenant indexes are up to date, because ${error.message}.`,
    );
  }
  return { findings, tables, caveats };
}

function describeDifference(
  { columns, table }: ScopeSet,
  { grown, unneeded }: ScopeDifference,
): FindingDraft[] {
  const warning = (rule: FindingDraft['rule'], cause: string, more: string): FindingDraft => {
    const message = `In ${table.sqlName}, ${cause}.${more}`;
    return { rule, severity: 'warning', query: null, cause, message, help: HELP };
  };
  const outgrown = grown.slice(0, 1).map(({ values, rows }) => {
    const scope = columns.map((column, index) => `${column} = ${values[index] ?? ''}`).join(', ');
    const more = grown.length > 1 ? ` The same goes for ${count(grown.length - 1, 'more tenant')}.` : '';
    return warning('tier-outgrown', `${scope} has ${count(rows, 'row')} and no index of its own`, more);
  });
  const cause = `${count(unneeded.length, 'index serves a tenant that has', 'indexes serve tenants that have')} gone, shrunk or dropped out of the largest`;
  const vacated = warning('tier-vacated', cause, ' Each index costs every query a lock and planning time.');
  return [...outgrown, ...(unneeded.length > 0 ? [vacated] : [])];
}
