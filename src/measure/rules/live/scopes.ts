// The findings about the scopes of one statement on a live database: those that fail, and those that soon will.
import {
  capitalised,
  count,
  formatInteger,
  formatPercent,
  groupBy,
  minBy,
  percentile,
  qualityRank,
  type AuditCause,
} from '../../../core/index.js';
import { scopeMatches } from '../../../corpus/index.js';
import { describeScope } from '../../../postgres/index.js';
import { describeCause, findCause } from '../../live/causes.js';
import type { NearFlip } from '../../live/flips.js';
import { isExact, Survey, type SurveyedScope } from '../../live/survey.js';
import type { StatementReview } from '../../review/review.js';
import type { RuleId } from '../all.js';
import type { FindingDraft } from '../rule.js';

/** Returns one finding for each cause of failure, with the worst scope as its example. `fix` names the recommended candidate. */
export function failingScopeFindings(
  survey: Survey,
  failing: readonly SurveyedScope[],
  fix: string | null,
): FindingDraft[] {
  const { subject } = survey;
  const { query } = subject;
  const groups = groupBy(failing, (each) => findCause(each, survey)).sort((a, b) => b.length - a.length);
  return groups.map((group, index) => {
    const largestFirst = group.toSorted((a, b) => b.scope.rows - a.scope.rows);
    const worst = minBy(largestFirst, ({ tally }) => {
      const { fill, recall } = tally.summarise();
      return qualityRank({ fill: fill ?? 1, recall: recall ?? 1 });
    });
    const kind = findCause(worst, survey);
    const { cause, help } = describeCause(kind, worst, subject);
    const who =
      group.length > 1
        ? `${count(group.length, 'tenant')} get`
        : query.scopes[0]
          ? '1 tenant gets'
          : 'The search gets';
    const example = query.scopes[0]
      ? `For ${describeScope(query, worst.scope.scope)}, ${cause}`
      : capitalised(cause);
    return {
      rule: ruleForCause(kind),
      severity: 'error',
      query: query.name,
      cause,
      message: `${who} ${kind === 'inexact' ? 'the wrong' : 'too few'} rows. ${example}.${index === 0 ? describePlans(survey) : ''}`,
      // A fix gets around deleted rows, but vacuuming removes them.
      help: fix === null || kind === 'dead-rows' ? help : `apply the recommended fix, ${fix}`,
    };
  });
}

export function ruleForCause(cause: AuditCause): RuleId {
  return cause === 'inexact' ? 'low-recall' : 'starvation';
}

/** Says why only some scopes are on the index, since a scope starts to fail on the day that its plan flips. */
function describePlans({ scopes, takesGenericPlan }: Survey): string {
  if (takesGenericPlan) {
    return ' The statement is prepared, and from its sixth run its generic plan uses the vector index for every tenant.';
  }
  const onIndex = scopes.filter((each) => each.plan && !isExact(each));
  if (onIndex.length === 0 || !scopes.some(isExact)) return '';
  const smallest = minBy(onIndex, ({ scope }) => scope.rows).scope.rows;
  return ` Postgres still sorts the rows of other tenants exactly, but already uses the vector index for a tenant with as few as ${count(smallest, 'row')}.`;
}

export function nearFlipFinding(survey: Survey, { surveyed, costRatio }: NearFlip): FindingDraft {
  const { subject } = survey;
  const { query } = subject;
  const kind = findCause(surveyed, survey);
  const { cause, help } = describeCause(kind, surveyed, subject);
  const { returnedRows, trueRows, recall } = surveyed.tally.summarise();
  const outcome =
    kind === 'inexact'
      ? `${formatPercent(recall ?? 0)} of the nearest rows`
      : `${formatInteger(returnedRows ?? 0)} of ${count(trueRows ?? 0, 'row')}`;
  const who = query.scopes[0] ? `The search for ${describeScope(query, surveyed.scope.scope)}` : 'The search';
  return {
    rule: 'latent-starvation',
    severity: 'warning',
    query: query.name,
    cause,
    message: `${who} is right today because Postgres sorts its rows exactly, but the vector index's estimated cost is only ${costRatio.toFixed(1)} times that of the sort. Once Postgres switches to the index, it gets ${outcome}.`,
    help,
  };
}

/** A scope has outgrown its tier if it is this much larger than the smallest that has an index of its own. */
const OUTGROWN = 1.25;

/** Where some scopes have vector indexes of their own, reports the larger ones that have none. */
export function tierOutgrown(
  { subject: { query }, scopes }: Survey,
  { indexes }: StatementReview,
): FindingDraft[] {
  const owners = indexes.flatMap(({ ownScope, valid }) => (valid && ownScope ? [ownScope] : []));
  const hasOwnIndex = ({ scope }: SurveyedScope) => owners.some((owner) => scopeMatches(scope.scope, owner));
  const indexed = scopes.filter(hasOwnIndex).map(({ scope }) => scope.rows);
  if (indexed.length === 0) return [];
  // A scope that has shrunk since it got its index says little of the threshold.
  const threshold = percentile(indexed, 20);
  const outgrown = scopes.filter((each) => each.scope.rows > OUTGROWN * threshold && !hasOwnIndex(each));
  if (outgrown.length === 0) return [];
  const { scope, rows } = minBy(outgrown, (each) => -each.scope.rows).scope;
  const cause = `${describeScope(query, scope)} has ${count(rows, 'row')} and no index of its own`;
  const more = outgrown.length > 1 ? ` The same goes for ${count(outgrown.length - 1, 'more tenant')}.` : '';
  return [
    {
      rule: 'tier-outgrown',
      severity: 'warning',
      query: query.name,
      cause,
      message: `The tenant with ${cause}, although a tenant with only ${count(threshold, 'row')} has one.${more}`,
      help: 'give it a partial index like those of the other tenants. If advisor wrote their migration, run advisor generate --url URL',
    },
  ];
}

/** Below this many rows, an exact search is quick enough to be a choice. */
const LARGE_SCOPE = 50_000;

export function indexMissing(
  { subject: { query }, scopes }: Survey,
  review: StatementReview,
): FindingDraft[] {
  const largest = Math.max(...scopes.map(({ scope }) => scope.rows));
  const hasIndex = review.indexes.some(({ searchesColumn, valid }) => searchesColumn && valid);
  if (hasIndex || review.exactOnPurpose || largest < LARGE_SCOPE) return [];
  const cause = `${query.table.name}.${query.column.name} has no valid vector index`;
  return [
    {
      rule: 'index-missing',
      severity: 'warning',
      query: query.name,
      cause,
      message: `${cause}, so a search computes up to ${count(largest, 'distance')}. The results are correct.`,
      help: 'if that is too slow, run advisor suggest to find an index that keeps the results correct',
    },
  ];
}
