// Compares an audit with an earlier one, so that a run after a deploy or from cron fails only on what is worse.
import { minBy, type AuditComparison, type AuditedScope, type AuditReport } from '../../core/index.js';
import { currentMasking } from '../../postgres/index.js';
import { errorIn } from '../../project/index.js';
import { readAuditReport } from '../report.js';

/** An earlier report, with the means to find a scope in it. */
export interface Baseline {
  readonly report: AuditReport;
  readonly find: (scope: Pick<AuditedScope, 'query' | 'scope'>) => AuditedScope | undefined;
}

/** A range from a few probes is rough, so those of a scope that failed already must be this far apart. */
const CHANCE = 0.1;

/** @throws AdvisorError if the file is not an audit's report, or its scopes cannot be matched. */
export async function readBaseline(file: string): Promise<Baseline> {
  const report = await readAuditReport(file);
  const mask = report.maskKeyId === undefined ? undefined : currentMasking()?.mask;
  if (report.maskKeyId !== mask?.keyId()) {
    const help = 'set ADVISOR_MASK_KEY to the key of that run, or make the baseline with --names';
    throw errorIn(
      { file },
      "this report's tenant values were masked with another key, so they cannot be matched with today's",
      help,
    );
  }
  const idOf = ({ query, scope }: Pick<AuditedScope, 'query' | 'scope'>) =>
    JSON.stringify([query, Object.entries(scope).sort()]);
  const earlier = new Map(report.scopes.map((each) => [idOf(each), each]));
  return {
    report,
    find: ({ query, scope }) => earlier.get(idOf(mask ? mask.data({ query, scope }) : { query, scope })),
  };
}

export function compareWithBaseline(
  scopes: readonly AuditedScope[],
  { report, find }: Baseline,
): AuditComparison {
  const pairs = scopes.map((now) => ({ now, before: find(now) }));
  const failing = pairs.filter(({ now }) => now.verdict === 'fail');
  const worse = failing.filter(
    ({ now, before }) => !before || isWorse(now, orNearestReached(before, report)),
  );
  return {
    id: report.id,
    createdAt: report.createdAt,
    worse: worse.map(({ now: { query, scope, plan, recall, fill }, before }) => ({
      ...{ query, scope, plan, recall, fill },
      before: before
        ? { plan: before.plan, recall: before.recall, fill: before.fill, verdict: before.verdict }
        : null,
    })),
    stillFailing: failing.length - worse.length,
    mended: pairs.filter(({ now, before }) => now.verdict === 'pass' && before?.verdict === 'fail').length,
  };
}

/** A scope that the earlier audit did not reach is taken to have done as the nearest in size that it did reach. */
function orNearestReached(before: AuditedScope, { scopes }: AuditReport): AuditedScope {
  if (before.probes > 0 || before.verdict === 'pass') return before;
  const alike = scopes.filter(
    ({ query, plan, probes }) => query === before.query && plan === before.plan && probes > 0,
  );
  return alike.length > 0 ? minBy(alike, ({ rows }) => Math.abs(Math.log(rows / before.rows))) : before;
}

/**
 * A scope that did not fail is worse if it now falls below the range that it had, so one that stays on a bar does not
 * flap. Among hundreds that failed already, some differ by chance in every run, so their ranges must be apart.
 */
function isWorse(now: AuditedScope, before: AuditedScope): boolean {
  if (before.kinds.length === 0 || (before.plan === 'exact' && before.verdict === 'pass')) return true;
  return now.kinds.some((current) => {
    const same = before.kinds.filter(({ kind }) => kind === current.kind);
    return (['recall', 'fill'] as const).some((score) => {
      const { mean, high } = current[score];
      const earlier = Math.min(...(same.length > 0 ? same : before.kinds).map((each) => each[score].low));
      return (before.verdict === 'fail' ? high + CHANCE : mean) < earlier;
    });
  });
}
