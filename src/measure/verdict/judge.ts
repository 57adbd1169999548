import { groupBy, list, type Change, type Finding, type Verdict } from '../../core/index.js';
import { classifyChanges } from '../../project/index.js';
import type { FindingDraft } from '../rules/rule.js';
import type { MeasuredCandidate } from '../runner/candidates.js';
import { describeCapExcess } from './caps.js';
import {
  invalidity,
  judgeSlices,
  sliceFindings,
  statementFindings,
  toFinding,
  type JudgedSlice,
  type JudgingCriteria,
} from './findings.js';

export interface Judgement {
  readonly verdict: Verdict;
  /** For any verdict but a pass, whose reason depends on the other candidates. */
  readonly reason: string;
  readonly changes: readonly Change[];
  readonly findings: readonly Finding[];
  /** None for an invalid candidate: its numbers would be those of something else. */
  readonly cells: readonly JudgedSlice[];
}

export function judge(measured: MeasuredCandidate, standards: JudgingCriteria): Judgement {
  const { candidate } = measured;
  const changes = classifyChanges(candidate, addsPerScopeIndexes(measured) ? ['per-scope-index'] : []);
  const invalid = invalidity(measured);
  const cells = invalid ? [] : judgeSlices(measured, standards);
  const ofSlices = sliceFindings(cells, standards);
  const ofStatements = statementFindings(
    measured.trials.flatMap(({ queries }) => queries),
    standards,
  );
  const decided = (verdict: Verdict, reason: string, more: readonly FindingDraft[] = []): Judgement => {
    const findings = [...more, ...ofSlices, ...ofStatements].map((fault) => toFinding(fault, candidate));
    return { verdict, reason, changes, findings, cells };
  };

  if (invalid) {
    const { message, help, position } = invalid;
    return decided('invalid', message, [
      {
        rule: 'invalid-candidate',
        severity: 'error',
        query: null,
        cause: message,
        message,
        help,
        ...position,
      },
    ]);
  }

  const [missed, broken] = [ofSlices, ofStatements].map((faults) =>
    faults.find(({ severity }) => severity === 'error'),
  );
  if (missed && (missed.rule === 'scope-leak' || missesInEveryBuild(cells))) {
    return decided('fail', missed.cause);
  }
  if (broken) return decided('fail', broken.cause);
  if (missed) return decided('flaky', `in some builds, ${missed.cause}`);

  const barred = changes.filter((change) => !standards.allow.includes(change));
  if (barred.length > 0) return decided('ineligible', `allow rules out ${list(barred)}`);
  const excess = describeCapExcess(measured, standards);
  return excess ? decided('ineligible', excess) : decided('pass', '');
}

/** Builds of different corpora are unrelated, so each corpus is asked by itself. */
export function missesInEveryBuild(cells: readonly JudgedSlice[]): boolean {
  return groupBy(cells, ({ corpus, trial }) => JSON.stringify([corpus, trial.query])).some((corpus) =>
    groupBy(corpus, ({ build }) => build).every((build) => build.some(({ misses }) => misses.length > 0)),
  );
}

/** A DO block can make them too, and only the catalog shows that. */
function addsPerScopeIndexes({ trials }: MeasuredCandidate): boolean {
  return trials
    .flatMap(({ queries }) => queries)
    .some(
      ({ indexes }) =>
        indexes.filter((each) => each.addedBy !== undefined && each.searchesColumn && each.predicate).length >
        1,
    );
}
