// Turns a statement that was found into one that can be probed: binds it to the live schema, lists its scopes and
// reads the rows that its probes are made from.
import { AdvisorError, at, groupBy, list, unique } from '../../../core/index.js';
import { QueryVectors, Random, scopeId, takeCensus } from '../../../corpus/index.js';
import {
  LiveProber,
  readSubject,
  reviewStatement,
  type StatementReview,
  type Subject,
} from '../../../measure/index.js';
import {
  bindStatement,
  describeExactPlan,
  findStatementDependencies,
  isSubjectToRls,
  liveValues,
  Pacer,
  prepareQuery,
  sampleVector,
  takesVector,
  type ProductionFacts,
  type Query,
  type Schema,
} from '../../../postgres/index.js';
import { baseline, type Project, type ProjectQuery } from '../../../project/index.js';
import { literal } from '../../../sql/index.js';
import type { Assumptions } from '../../observed/assumptions.js';
import { bindObserved } from '../../observed/bind.js';
import type { ApplicationSearch } from '../../observed/find.js';
import { narrowScopes, readLoggedCalls } from '../../observed/scopes.js';
import {
  applicationRole,
  checkSeesSameRows,
  chooseRoles,
  chooseSearchSettings,
  describeVariant,
  withReachableOwner,
  type SessionFlags,
} from '../../observed/session.js';
import { checkIsPlainSelect, checkOnlyReads } from './side-effects.js';

/** The live database, with what the user says of it. */
export interface AuditSite {
  readonly pacer: Pacer;
  readonly schema: Schema & { readonly production: ProductionFacts };
  /** The config's bars and waivers, if there is one. Its schema and its only corpus are the live database. */
  readonly project: Project;
  readonly connectedAs: string;
  readonly flags: SessionFlags & { readonly limit?: number; readonly fallback?: boolean };
  readonly random: Random;
}

/** A statement that is ready to be probed. */
export interface OpenedSearch {
  readonly found: ApplicationSearch;
  /** The statement as a config would have it. */
  readonly projectQuery: ProjectQuery;
  readonly prober: LiveProber;
  /** The statement as the application runs it today. */
  readonly subject: Subject;
  readonly review: StatementReview;
  readonly assumptions: Assumptions;
  /** How many logged calls each scope has, by the JSON of its values. */
  readonly callsByScope: ReadonlyMap<string, number>;
}

/** A statement's table has no rows yet, so nothing can starve. */
export class NoRowsError extends AdvisorError {}

export const LIVE_CORPUS = 'production';
/** Counting the scopes of a statement ends when this share of the budget is spent. */
const CENSUS_UNTIL = 0.3;

/** Binds a statement, and runs nothing of it. */
export async function bindFound(site: AuditSite, found: ApplicationSearch, name: string) {
  const { pacer, project, schema, flags } = site;
  const { session } = pacer;
  checkIsPlainSelect(found.statement);
  const assumptions: Assumptions = { notes: [], doubts: [] };
  if (found.variant) assumptions.notes.push(describeVariant(found));
  const own = {
    ...(await chooseRoles(session, site, found, assumptions)),
    settings: chooseSearchSettings(found, flags, assumptions),
    ...(flags.fallback && { fallback: 'exact' as const }),
  };
  const bind = async (query: ProjectQuery) => {
    const bound = await bindStatement(session, query, project, schema);
    const wanted = applicationRole(found, flags);
    if (wanted !== undefined && wanted !== own.role) checkSeesSameRows(bound, wanted);
    return withReachableOwner(session, bound);
  };
  if (found.configured) {
    const query = { ...found.configured, ...own, name };
    const bound = await bind(query);
    assumptions.notes.push(...bound.caveats);
    return { query, bound, assumptions, bind };
  }

  const observed = await bindObserved(found, { ...own, name }, { project, flags, assumptions, bind });
  return { ...observed, assumptions, bind };
}

/** @throws AdvisorError if the statement cannot be measured. */
export async function openSearch(
  site: AuditSite,
  found: ApplicationSearch,
  binding: Awaited<ReturnType<typeof bindFound>>,
): Promise<OpenedSearch> {
  const { pacer, project, schema, flags } = site;
  const { session } = pacer;
  const { catalog, vectorSchema, production, history } = schema;
  const { assumptions } = binding;
  let { query: projectQuery, bound } = binding;
  checkOnlyReads(bound);
  if (findStatementDependencies(bound.source, { ...bound, role: bound.setup.role }).dependencies.length > 0) {
    session.discardPlansFromNowOn();
  }

  const given = { samples: [{ values: [], settings: flags.set }] };
  const known = [given, found].flatMap((each) => readLoggedCalls(each, bound)).map(({ scope }) => scope);
  const tableRows = production.tableRows.get(bound.table.sqlName) ?? 0;
  let census = await takeCensus(pacer, bound, { tableRows, known, until: CENSUS_UNTIL });
  liveValues()?.noteScopes(LIVE_CORPUS, census.scopes);
  if (census.scopes.length === 0) {
    const { access, table } = bound;
    if (census.gap) throw new AdvisorError(census.gap.message, census.gap);
    if (isSubjectToRls(access, table.oid)) {
      const message = `the table ${table.name} shows this role no row with a vector`;
      throw new AdvisorError(message, { help: "check that --role names the application's role" });
    }
    const help = "if it should have some, check that the URL names the application's database";
    throw new NoRowsError(`the table ${table.name} has no row for it to find`, { help });
  }
  if (census.gap) assumptions.doubts.push({ ...census.gap, covers: 'unlisted' });
  if (!found.configured) {
    const narrowed = narrowScopes(found, bound, census, assumptions);
    projectQuery = { ...projectQuery, params: { ...projectQuery.params, ...narrowed.params } };
    if (Object.keys(narrowed.params).length > 0) {
      bound = await pacer.step(() => binding.bind(projectQuery));
    }
    census = narrowed.census;
  }

  const query = await pacer.step(() => prepareQuery(session, bound));
  const logged = readLoggedCalls(found, query);
  const vectors = new QueryVectors(pacer, query, census, {
    vectorSchema,
    random: site.random.fork(query.name),
    logged,
  });
  await vectors.load();
  assumptions.notes.push(...describeProbes(found, query, vectors));

  const { scope } = at(census.scopes, 0);
  const { subject, review } = await pacer.step(async () => {
    const subject = await readSubject(
      { database: session, catalog, candidate: baseline, files: [] },
      query,
      scope,
    );
    const inputs = [{ vector: sampleVector(query), scope }];
    const { statement } = subject;
    const asBound = { ...statement, unfollowed: query.unfollowed, innerSetup: query.innerSetup };
    return {
      subject,
      review: await reviewStatement(
        { ...subject, statement: asBound },
        { inputs, added: new Map(), history },
      ),
    };
  });
  const callsByScope = new Map(
    groupBy(logged, (call) => scopeId(query, call.scope)).map((calls) => [
      scopeId(query, calls[0].scope),
      calls.length,
    ]),
  );
  const prober = new LiveProber(pacer, {
    query,
    census,
    vectors,
    bars: project.bars,
    constants: findConstants(found, query),
    mayBePrepared: found.source === 'pg_stat_statements',
  });
  const distinct = { ...assumptions, notes: unique(assumptions.notes) };
  return { found, projectQuery, prober, subject, review, assumptions: distinct, callsByScope };
}

/** A function's arguments are parameters of the statement inside it, even if its caller writes them as constants. */
function findConstants({ lifted, source }: ApplicationSearch, query: Query): Map<string, string> {
  const { parameters, placeholders, routines } = query;
  if (routines.some(({ language }) => language === 'plpgsql')) return new Map();
  // pg_stat_statements does not tell constants from parameters, and a value that never varies is likely a constant.
  const isConstant = (number: number) => lifted?.includes(number) ?? source === 'pg_stat_statements';
  return new Map(
    parameters.flatMap((each, index) =>
      each.kind === 'value' && isConstant(Number(placeholders[index]?.key))
        ? [[`$${index + 1}`, `(${literal(each.value)}::${each.sqlType})`]]
        : [],
    ),
  );
}

function describeProbes(
  { source }: ApplicationSearch,
  query: Query,
  { loggedCount }: QueryVectors,
): string[] {
  const { name, scopes, exactPlanReason, metric } = query;
  const drawn = [
    ...(loggedCount === 0 && takesVector(query) ? ['query vectors'] : []),
    ...scopes.map(({ label }) => label),
  ];
  return [
    ...(source === 'pg_stat_statements' && drawn.length > 0
      ? [`pg_stat_statements does not record values, so the audit took ${list(drawn)} from the table's rows.`]
      : []),
    ...(exactPlanReason === undefined
      ? []
      : [describeExactPlan(name, exactPlanReason, metric !== undefined)]),
  ];
}
