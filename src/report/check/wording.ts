// What every form of a check says alike.
import { posix } from 'node:path';
import {
  count,
  formatPosition,
  integer,
  list,
  score,
  unique,
  type AdvisorError,
  type CheckReport,
  type Finding,
  type Position,
  type SliceChange,
  type SliceFigures,
} from '../../core/index.js';
import { findingAdvice, planKinds } from '../figures.js';

/** A check that could not measure. CI shows that too, so that the verdict of an earlier push does not stand. */
export interface FailedCheck {
  readonly outcome: 'error';
  readonly config: string;
  readonly error: Pick<AdvisorError, 'message' | 'help' | 'position' | 'excerpt'>;
}

export type AnyCheck = CheckReport | FailedCheck;

export const CHECK_COLUMN_KEY =
  'Means for the base, then the head. A slice is one kind of search on one corpus. fill: the share of the rows owed that came back. recall: the share of the nearest that did. if flipped: fill, should the planner move to the vector index where that is a near thing. work: about the microseconds of one search.';

export function checkHeadline(check: AnyCheck): string {
  if (check.outcome === 'error') return 'Could not measure';
  if (check.outcome === 'unchanged') return 'Passed: no input has changed';
  const { findings, base, outcome } = check;
  const tally = (found: (finding: Finding) => unknown, noun: string) => {
    const { length } = findings.filter(found);
    return length > 0 ? count(length, noun) : [];
  };
  const parts = [
    tally(({ severity }) => severity === 'error', base.compared ? 'new error' : 'error'),
    outcome === 'pass' ? (base.compared ? 'no regression' : 'no error') : [],
    tally(({ severity }) => severity === 'warning', 'warning'),
    tally(({ existing }) => existing, 'existing fault'),
  ];
  return `${outcome === 'pass' ? 'Passed' : 'Failed'}: ${parts.flat().join(', ')}`;
}

export function describeBase({ base: { ref, commit, compared }, corpora, queries }: CheckReport): string {
  const name = commit.startsWith(ref)
    ? commit.slice(0, 12)
    : `${commit.slice(0, 12)}, the merge base with ${ref}`;
  const probed = corpora
    .filter(({ scopes }) => scopes > 1)
    .map(
      (each) =>
        `${integer(each.scopesProbed)} of the ${integer(each.scopes)} scopes of ${each.name}${queries.length > 1 ? ` for ${each.query}` : ''}`,
    );
  const basis = compared ? `Compared with ${name}.` : `Judged alone, and not against ${name}.`;
  return probed.length > 0 ? `${basis} Probed ${list(probed)}.` : basis;
}

/** The before and after table, with its header first. */
export function tableOf(slices: readonly SliceChange[], arrow: string): string[][] {
  const hasSeveral = unique(slices.map(({ query }) => query)).length > 1;
  const rows = slices.map(({ query, corpus, name, standing, base, head }) => {
    const both = (figure: (figures: SliceFigures) => string) => [
      ...(base ? [figure(base)] : []),
      figure(head),
    ];
    return [
      `${hasSeveral ? `${query}: ` : ''}${corpus}, ${name}`,
      ...[
        both(({ fill }) => score(fill)),
        both(({ recall }) => score(recall)),
        both(({ fillIfFlipped }) => score(fillIfFlipped)),
        both(({ work }) => integer(work)),
        both(kindOfPlan),
      ].map((values) => unique(values).join(arrow)),
      standing === 'fell' ? 'fell' : standing === 'open' ? 'unsure' : '',
    ];
  });
  return [['slice', 'fill', 'recall', 'if flipped', 'work', 'plan', ''], ...rows];
}

/** From the top of the repository, where a code host looks for it. */
export function repositoryPath({ config }: AnyCheck, file: string | undefined): string {
  const path = posix.join(posix.dirname(config), file ?? posix.basename(config));
  return path.startsWith('../') ? config : path;
}

/** Where there are several statements, it says which one is meant. */
export function messageIn({ queries }: CheckReport, { query, message }: Finding): string {
  return query !== null && queries.length > 1 ? `(${query}) ${message}` : message;
}

/** As in `db/recall.sql:4:1`. */
export function repositoryPosition(check: AnyCheck, position: Partial<Position>): string {
  return formatPosition({ ...position, file: repositoryPath(check, position.file) });
}

/** Why it could not measure, as plain lines. */
export function failureLines(check: FailedCheck): string {
  const { message, position, excerpt } = check.error;
  return [
    position && repositoryPosition(check, position),
    message,
    excerpt?.trim() && `    ${excerpt.trim()}`,
  ]
    .filter(Boolean)
    .join('\n');
}

/** The finding's own words, as plain lines. */
export function findingAsPlainText(report: CheckReport, finding: Finding): string {
  return `${messageIn(report, finding)}${finding.existing ? ' The base has this too.' : ''}\n${findingAdvice(finding)}`;
}

function kindOfPlan({ plans }: SliceFigures): string {
  const kinds = planKinds(plans);
  return kinds.length > 1 ? 'mixed' : kinds.join();
}
