import { at, count, integer, list } from '../../core/index.js';
import type { DatabaseCorpus } from '../../project/index.js';
import type { CorpusContext } from '../generate.js';
import { bypassRlsHelp } from './access.js';
import type { TableSampling } from './plan.js';
import type { LiveSample, SampledTable } from './sample.js';

/** Statistics lag behind the table, so a count within this share of them says nothing. */
const STALE = 0.1;
/** Sizes that differ by less than this factor plan alike. */
const SAME_SIZE = 2;

/** What a sample lacks of the live database. */
export function sampleCaveats(
  corpus: DatabaseCorpus,
  sample: LiveSample,
  plans: readonly TableSampling[],
  context: CorpusContext,
): string[] {
  return [
    ...sizeCaveats(corpus, sample, context),
    ...plans.flatMap((plan) => {
      const index = sample.tables.findIndex(({ sqlName }) => sqlName === plan.table.sqlName);
      const sampled = at(sample.tables, index);
      return [...hiddenRows(corpus, sampled), ...unseenColumns(corpus, plan, sampled)];
    }),
  ];
}

function sizeCaveats(
  { name }: DatabaseCorpus,
  { tables, liveRows }: LiveSample,
  { project, query }: CorpusContext,
): string[] {
  const { rows, access } = at(tables, 0);
  if (rows.length === liveRows) return [];
  const size = `${name} is a sample of ${integer(rows.length)} of the ${count(liveRows, 'live row')} of ${query.table.name}. Each scope keeps about its share and is smaller, so the planner may choose otherwise there.`;
  const total = access.isFiltered ? Math.max(liveRows, access.estimate ?? 0) : liveRows;
  const { productionRows } = project;
  const line = `productionRows: ${Math.round(total)}`;
  if (productionRows === undefined) {
    return [`${size} For advisor suggest to rank for that size, set ${line}.`];
  }
  const isOff = total > SAME_SIZE * productionRows;
  return [isOff ? `${size} The config expects ${integer(productionRows)}: set ${line}.` : size];
}

/** @throws AdvisorError where a policy hides rows of the searched table, since those are the rows that starve a search. */
export function checkNothingHidden(
  corpus: DatabaseCorpus,
  { tables, liveRows }: LiveSample,
  { project }: CorpusContext,
): void {
  const { sqlName, access } = at(tables, 0);
  const { isFiltered, estimate, role } = access;
  if (!isFiltered || estimate === null || liveRows >= (1 - STALE) * estimate) return;
  throw project.configError(
    ['corpora', corpus.name],
    `row-level security hides rows of ${sqlName} from ${role}, who sees ${integer(liveRows)} of about ${integer(estimate)}, so a sample would lack the rows that starve a search`,
    bypassRlsHelp(sqlName, access),
  );
}

function hiddenRows({ name }: DatabaseCorpus, { sqlName, access }: SampledTable): string[] {
  if (!access.isFiltered) return [];
  return [
    `Row-level security on ${sqlName} binds ${access.role}, and may hide rows. Hidden rows are not in ${name}. To sample them too, ${bypassRlsHelp(sqlName, access)}.`,
  ];
}

function unseenColumns(
  { name }: DatabaseCorpus,
  { table }: TableSampling,
  { access }: SampledTable,
): string[] {
  const unseen = table.columns.filter((column) => !column.generated && !access.types.has(column.name));
  const reasons = [
    [`${access.role} may not read`, unseen.filter((column) => access.denied.includes(column.name))],
    ['The live database lacks', unseen.filter((column) => !access.denied.includes(column.name))],
  ] as const;
  return reasons
    .filter(([, columns]) => columns.length > 0)
    .map(([lead, columns]) => {
      const names = list(columns.map((column) => `${table.name}.${column.name}`));
      return `${lead} ${names}, so ${name} has made-up values there, of another width.`;
    });
}
