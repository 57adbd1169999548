import { groupBy } from '../collections.js';
import type { Measured } from '../measure/schedule.js';
import { changesOf } from '../project/changes.js';
import type { Bars, Change } from '../project/config.js';
import type { Finding, Verdict } from '../report/report.js';
import type { IndexFinding } from '../rules/rule.js';
import { list } from '../words.js';
import { cellsOf, indexFindings, invalidity, sliceFindings, type Cell } from './findings.js';

export interface Judgement {
  readonly verdict: Verdict;
  /** For any verdict but a pass, whose reason depends on the other candidates. */
  readonly reason: string;
  readonly changes: readonly Change[];
  readonly findings: readonly Finding[];
  /** None for an invalid candidate: its numbers would be those of something else. */
  readonly cells: readonly Cell[];
}

export function judge(measured: Measured, bars: Bars, allow: readonly Change[]): Judgement {
  const { candidate } = measured;
  const changes = changesOf(candidate, addsPerScopeIndexes(measured) ? ['per-scope-index'] : []);
  const invalid = invalidity(measured);
  const cells = invalid ? [] : cellsOf(measured, bars);
  const aboutIndexes = indexFindings(measured);
  const found = [...aboutIndexes, ...sliceFindings(cells, bars)];
  const decided = (verdict: Verdict, reason: string, more: readonly IndexFinding[] = []): Judgement => {
    const findings = [...more, ...found].map(
      ({ rule, severity, query, message, help, file, line, column }) => {
        return { rule, severity, candidate: candidate.name, query, message, help, file, line, column };
      },
    );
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

  const error = found.find(({ severity }) => severity === 'error');
  if (error) {
    const certain = aboutIndexes.includes(error) || error.rule === 'scope-leak';
    return certain || missesInEveryBuild(cells)
      ? decided('fail', error.cause)
      : decided('flaky', `in some builds, ${error.cause}`);
  }

  const barred = changes.filter((change) => !allow.includes(change));
  return barred.length > 0 ? decided('ineligible', `allow rules out ${list(barred)}`) : decided('pass', '');
}

/** Builds of different corpora are unrelated, so each corpus is asked by itself. */
function missesInEveryBuild(cells: readonly Cell[]): boolean {
  return groupBy(cells, ({ corpus, trial }) => JSON.stringify([corpus, trial.query])).some((corpus) =>
    groupBy(corpus, ({ build }) => build).every((build) => build.some(({ misses }) => misses.length > 0)),
  );
}

/** A DO block can make them too, and only the catalog shows that. */
function addsPerScopeIndexes({ trials }: Measured): boolean {
  return trials
    .flatMap(({ queries }) => queries)
    .some(
      ({ indexes }) =>
        indexes.filter((each) => each.addedBy !== undefined && each.searchesColumn && each.predicate).length >
        1,
    );
}
