// Opens every statement that an audit found, and keeps the reason for each that cannot be measured.
import { AdvisorError, freeName } from '../../../core/index.js';
import {
  describePostgresError,
  LiveFailure,
  mentionsName,
  NoSearchError,
  PostgresError,
} from '../../../postgres/index.js';
import { hashText } from '../../../project/index.js';
import { isVectorColumn, type Catalog } from '../../../sql/index.js';
import { findExactTwin } from '../../observed/bind.js';
import { LOG_HELP, type ApplicationSearch } from '../../observed/find.js';
import { shapeOf } from '../../observed/merge.js';
import { bindFound, NoRowsError, openSearch, type AuditSite, type OpenedSearch } from './open.js';

export interface UnmeasuredSearch {
  readonly name: string;
  readonly found: ApplicationSearch;
  readonly problem: Pick<AdvisorError, 'message' | 'help'>;
  readonly hasNoRows: boolean;
}

/** So many statements are measured. They share one budget. */
const MOST_STATEMENTS = 20;
/** No further statement is opened once this share of the budget is spent. */
const OPEN_UNTIL = 0.4;

export async function openSearches(site: AuditSite, all: readonly ApplicationSearch[]) {
  const { pacer } = site;
  const opened: OpenedSearch[] = [];
  const unmeasured: UnmeasuredSearch[] = [];
  const fallbacks = new Set<ApplicationSearch>();
  const names = new Set(all.flatMap(({ configured }) => configured?.name ?? []));
  // An exact twin may be called as often as the statement that it follows, and must be known for one before its turn.
  const isFenced = ({ statement }: ApplicationSearch) => Number(/\bOFFSET\b|\+ 0\b/i.test(statement.text));
  for (const found of all.toSorted(
    (a, b) => Number(!a.configured) * isFenced(a) - Number(!b.configured) * isFenced(b),
  )) {
    if (fallbacks.has(found)) continue;
    const { configured, variant } = found;
    const stem =
      (configured?.name ?? nameSearch(found, site.schema.catalog)) + (variant ? `_${variant}` : '');
    const name = stem === configured?.name ? stem : freeName(stem, (each) => names.has(each));
    names.add(name);
    try {
      if (found.problem) throw found.problem;
      if (opened.length >= MOST_STATEMENTS || pacer.spent >= OPEN_UNTIL) throw notReached(opened.length);
      let binding = await pacer.step(() => bindFound(site, found, name));
      const fallback = findExactTwin(found, binding.bound, all);
      if (fallback) {
        fallbacks.add(fallback);
        binding = await pacer.step(() =>
          bindFound({ ...site, flags: { ...site.flags, fallback: true } }, found, name),
        );
        if (!site.flags.fallback) binding.assumptions.fallbackCalls = fallback.calls ?? 0;
        binding.assumptions.notes.push(
          'The application also sends this search as an exact search. The audit assumed that it does so whenever too few rows come back.',
        );
      }
      opened.push(await openSearch(site, found, binding));
    } catch (error) {
      // A statement may use one of the operators on text or points, or mention a function without searching.
      if (!found.configured && error instanceof NoSearchError) continue;
      if (error instanceof LiveFailure && error.timeout === undefined) throw error;
      unmeasured.push({
        name,
        found,
        problem: explainProblem(error),
        hasNoRows: error instanceof NoRowsError,
      });
    }
  }
  const byCalls = (a: { found: ApplicationSearch }, b: { found: ApplicationSearch }) =>
    all.indexOf(a.found) - all.indexOf(b.found);
  return { opened: opened.sort(byCalls), unmeasured: unmeasured.sort(byCalls) };
}

/** Describes why a statement could not be measured. An error that is no fault of the statement's is thrown again. */
export function explainProblem(error: unknown): UnmeasuredSearch['problem'] {
  if (!(error instanceof AdvisorError || error instanceof PostgresError)) throw error;
  const message = error instanceof PostgresError ? describePostgresError(error) : error.message;
  const known = PROBLEM_HELP.find(([pattern]) => pattern.test(message))?.[1];
  return { message, help: known ?? (error instanceof AdvisorError ? error.help : LOG_HELP) };
}

const PROBLEM_HELP = [
  [/permission denied to set role/, 'connect as that role, or as a member of it'],
  [/^role ".*" does not exist/, "give --role the name of the application's role"],
  [/permission denied/, 'grant this role SELECT on the tables that the statement reads'],
  [
    /in a read-only transaction/,
    'put only the SELECT that searches in a file, and add that under queries in advisor.yaml',
  ],
  [
    /unrecognized configuration parameter/,
    "give it under the query's settings in advisor.yaml, or with --set",
  ],
  [/has row-level security, and without a role/, "name the application's role with --role"],
  [
    /^relation ".*" does not exist/,
    'if the application sets a search path, give it with --set search_path=SCHEMAS',
  ],
] as const;

function notReached(measured: number): AdvisorError {
  return measured >= MOST_STATEMENTS
    ? new AdvisorError(`only the ${MOST_STATEMENTS} most called statements are measured`, {
        help: 'add it under queries in advisor.yaml',
      })
    : new AdvisorError('the time budget ran out before the audit reached this statement', {
        help: 'raise --budget',
      });
}

/** Names a statement after the table or function that it searches and its shape, so that the name is the same in each audit. */
function nameSearch(found: ApplicationSearch, { tables, routines }: Catalog): string {
  // A partition's name may hold a tenant's.
  const partitions = new Set(tables.flatMap((table) => table.partitions.filter((oid) => oid !== table.oid)));
  const withVectors = tables.filter(
    ({ oid, columns }) => !partitions.has(oid) && columns.some(isVectorColumn),
  );
  const searchable = [...routines, ...withVectors];
  const subject = searchable.find(({ name }) => mentionsName(found.statement.text, name))?.name ?? 'search';
  return `${subject.replace(/\W+/g, '_').toLowerCase()}_${hashText(shapeOf(found)).slice(0, 6)}`;
}
