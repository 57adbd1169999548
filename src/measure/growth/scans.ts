// How the scans of a slice's vector indexes grow along the ladder.
import { lastOf, mean } from '../../core/index.js';
import type { ProbeCost, ProbeResult } from '../observe.js';
import type { QueryPlan } from '../plan.js';
import type { JudgedSlice } from '../verdict/findings.js';
import type { SizeStep } from './climb.js';
import { fitExponent, fitLine, type Curve, type SizePoint } from './fit.js';

export type Scan = Pick<ProbeResult, 'probe' | 'plan' | 'spent'>;

/** For a table that is some multiple of the top rung, the multiple of each figure. */
export type Curves = Readonly<Record<'work' | 'scannedRows', Curve>>;

/** A small table cuts the longest scans short, so a ladder understates their growth. In large tables, it is about this. */
const LEAST_SCAN_EXPONENT = 0.5;

/** `own` is for scopes' own graphs, which grow otherwise than an index that all scopes share. */
export function curvesOf(rungs: readonly SizeStep[], slice: string, own: boolean): Curves {
  const top = lastOf(rungs);
  const curveOf = (figure: keyof Curves, figureOf: (spent: ProbeCost) => number): Curve => {
    const points = rungs.flatMap(({ rows, cells }): SizePoint[] => {
      const scans = cells.filter(({ result }) => result.name === slice).flatMap((cell) => scansIn(cell, own));
      return scans.length > 0 ? [[rows, mean(scans.map(({ spent }) => figureOf(spent)))]] : [];
    });
    // A search in a scope's own graph meets no other scope's rows. On the adversarial corpus, it meets them all.
    if (own || top.corpus.kind === 'adversarial') {
      const line = fitLine(points, own ? Math.log : undefined);
      return (factor) => (line(top.rows) > 0 ? line(factor * top.rows) / line(top.rows) : 1);
    }
    const exponent = Math.max(fitExponent(points), figure === 'scannedRows' ? LEAST_SCAN_EXPONENT : 0);
    return (factor) => factor ** exponent;
  };
  return {
    work: curveOf('work', ({ work, exactWork }) => work - exactWork),
    scannedRows: curveOf('scannedRows', ({ scannedRows }) => scannedRows),
  };
}

/** The probes' scans of a vector index, by the planner's choice or forced. */
export function scansIn(cell: JudgedSlice, own: boolean): Scan[] {
  return cell.result.readings
    .flatMap((reading) =>
      reading.plan.vectorIndexes.length > 0
        ? reading
        : reading.forced
          ? { ...reading, ...reading.forced }
          : [],
    )
    .filter(({ plan }) => isOwn(cell, plan) === own);
}

export function isOwn({ trial }: JudgedSlice, { vectorIndexes }: QueryPlan): boolean {
  return trial.indexes.some(
    ({ oid, ownScope }) => ownScope && vectorIndexes.some(({ root }) => root === oid),
  );
}
