// Turns the searches that were observed into statements and entries for the config. Each is bound to the schema just as
// evaluate will bind it, so that what is written is known to work.
import { AdvisorError, at, groupBy, methodOfSetting, sum, unique } from '../../core/index.js';
import { catchProjectError } from '../../measure/index.js';
import {
  bindStatement,
  NoSearchError,
  prepareQuery,
  type BoundQuery,
  type Database,
  type Schema,
} from '../../postgres/index.js';
import { readQuery, type Project, type ProjectQuery, type QueryConfig } from '../../project/index.js';
import { applyEdits, isNumericType, literal, tokensOf } from '../../sql/index.js';
import type { Assumptions, Doubt } from '../observed/assumptions.js';
import { bindObserved, findExactTwin } from '../observed/bind.js';
import type { ApplicationSearch } from '../observed/find.js';
import { chooseSearchSettings } from '../observed/session.js';
import { ConstantFinder, type ParameterChoice } from './constants.js';
import { captureFinding, type CaptureFinding } from './findings.js';
import { mergeRepeats } from './repeats.js';
import { splitVariants } from './variants.js';

/** A query's entry in the config, without its `sql`. */
export type QueryEntry = Partial<
  Pick<QueryConfig, 'params' | 'role' | 'login' | 'settings' | 'prepared' | 'fallback'>
>;

export interface CapturedSearch {
  /** The name that suits it, which another search may want too. */
  readonly stem: string;
  /** The table or the function that it searches. */
  readonly subject: string;
  /** The SQL name of the table that holds its vectors. */
  readonly table: string;
  readonly sql: string;
  readonly entry: QueryEntry;
  /** The comment for each key of the entry that is a guess, by its path, such as `params.3`. `sql` stands for the whole. */
  readonly guesses: Readonly<Record<string, string>>;
  readonly scopes: readonly string[];
  readonly calls: number;
  /** What the user has yet to do about it. These name no query, as it has no name yet. */
  readonly findings: readonly CaptureFinding[];
}

/** A database with the schema applied, and a project for that schema that has no queries. */
export interface DraftingContext {
  /** Those of the calls' values that the project's code has in quotes. */
  readonly inCode: ReadonlySet<string>;
  /** Whether the calls are production's, and not a test's. */
  readonly isLive: boolean;
  readonly database: Database;
  readonly schema: Schema;
  readonly project: Project;
}

const MOST_SEARCHES = 100;
const NO_FLAGS = { set: {} };
/** Postgres infers these types as well as a driver declares them, and drivers choose an integer's by its size. */
const INFERRED_TYPE = /^(?:int\d|varchar|text|vector|halfvec|sparsevec)(?:\[\])?$/;

/** `findings` has an error for each search that had to be left out. */
export async function draftSearches(
  context: DraftingContext,
  observed: readonly ApplicationSearch[],
): Promise<{ searches: CapturedSearch[]; findings: CaptureFinding[] }> {
  const all = mergeRepeats(observed).flatMap((found) => splitVariants(found, context.schema.catalog));
  const mostCalled = all.toSorted((a, b) => (b.calls ?? 0) - (a.calls ?? 0)).slice(0, MOST_SEARCHES);
  const drafts = new Map<ApplicationSearch, CapturedSearch>();
  const fallbacks = [];
  const findings =
    all.length > MOST_SEARCHES ? [captureFinding.tooMany(all.length - MOST_SEARCHES, MOST_SEARCHES)] : [];
  for (const found of all.filter((each) => mostCalled.includes(each))) {
    const result = found.problem ?? (await draftSearch(context, found, all).catch(catchProjectError));
    // A statement may use one of the operators on text or points, or mention a function without searching.
    if (result instanceof NoSearchError) continue;
    if (result instanceof AdvisorError) findings.push(captureFinding.leftOut(found, result));
    else {
      drafts.set(found, result.search);
      fallbacks.push(result.fallback);
    }
  }
  for (const fallback of fallbacks) if (fallback) drafts.delete(fallback);
  // Calls that differ only in what is not written down, such as a private JSON key, are one search.
  const searches = groupBy(drafts.values(), ({ sql, entry }) => JSON.stringify([sql, entry])).map((alike) => {
    return { ...alike[0], calls: sum(alike.map(({ calls }) => calls)) };
  });
  return { searches, findings };
}

async function draftSearch(
  context: DraftingContext,
  found: ApplicationSearch,
  all: readonly ApplicationSearch[],
) {
  const { database, schema, project, isLive } = context;
  const assumptions: Assumptions = { notes: [], doubts: [] };
  const known = (name: string | undefined) =>
    name !== database.user && schema.logins.some((each) => each.name === name) ? name : undefined;
  const role = known(found.role ?? found.user);
  const login = known(found.user);
  // Whether the application may bypass row-level security is for the user to say, so the entry does not say it.
  const session = {
    name: 'search',
    role,
    login: login === role ? undefined : login,
    bypassRls: role === undefined,
  };
  if (found.source === 'pg_stat_statements') assumptions.doubts.push(...doubtLogin(role, schema));
  const bind = (query: ProjectQuery) => bindStatement(database, query, project, schema);
  const own = { ...session, settings: chooseSearchSettings(found, NO_FLAGS, assumptions) };
  const { query, bound } = await bindObserved(found, own, { project, flags: NO_FLAGS, assumptions, bind });

  const constants = new ConstantFinder(found, bound, context.inCode);
  const choices = bound.parameters.map((_, index) => constants.choose(index));
  const { sql, kept } = writeStatement(found, bound, choices);
  const guesses: Record<string, string> = {};
  for (const [place, index] of kept.entries()) {
    const choice = at(choices, index);
    if (choice.kind === 'value' && choice.guess) guesses[`params.${place + 1}`] = choice.guess;
  }
  const settings = Object.entries(query.settings).map(([name, value]) => {
    const isOwn =
      typeof value === 'string' &&
      name.includes('.') &&
      !methodOfSetting(name) &&
      !name.startsWith('pg_trgm.');
    if (!isOwn || constants.mayKeepSetting(name, value)) return [name, value] as const;
    guesses[`settings.${name}`] = "a made-up value, as the application's own may be private";
    return [name, '0'] as const;
  });
  const doubts = restateDoubts(assumptions, bound, kept, guesses);
  if (doubts.length > 0) guesses.sql = doubts.join('; ');

  // Each value that is written into the text makes another prepared statement, whose generic plan knows that value.
  const inlinesScope = choices.some(
    ({ kind }, index) => kind === 'scope' && found.lifted?.includes(numberOf(bound, index)),
  );
  const twin = findExactTwin(found, bound, all);
  const entryWith = (needsAllTypes: boolean): QueryEntry => ({
    ...(kept.length > 0 && { params: writeParameters(found, bound, choices, kept, needsAllTypes) }),
    ...(role !== undefined && { role }),
    ...(session.login !== undefined && { login }),
    ...(settings.length > 0 && {
      settings: Object.fromEntries(settings.sort(([a], [b]) => (a < b ? -1 : 1))),
    }),
    ...(found.prepared && !inlinesScope && { prepared: true }),
    ...(twin && isLive && { fallback: 'exact' }),
  });
  const check = async (entry: QueryEntry) => {
    const config = {
      sql: '',
      params: {},
      settings: {},
      prepared: false,
      ...entry,
      bypassRls: session.bypassRls,
    };
    const read = () => Promise.resolve({ source: { ...found.statement, text: sql } });
    const final = await prepareQuery(
      database,
      await bind(await readQuery(session.name, config, read, project.configError)),
    );
    return { entry, final };
  };
  const { entry, final } = await check(entryWith(false)).catch((error: unknown) => {
    catchProjectError(error);
    return check(entryWith(true));
  });

  const subject = final.routines[0]?.name ?? final.table.name;
  const scopes = final.scopes.map(({ label }) => label);
  const isUnderPolicies = final.access.security.some(
    ({ oid, policies }) => oid === final.table.oid && policies.length > 0,
  );
  const findings = [
    ...doubts.map(captureFinding.doubt),
    ...(role === undefined && isUnderPolicies ? [captureFinding.noRole(final.table.name)] : []),
    ...(twin && !isLive ? [captureFinding.exactTwin()] : []),
  ];
  const search = {
    stem: nameSearch(subject, scopes),
    subject,
    table: final.table.sqlName,
    sql,
    entry,
    guesses,
    scopes,
    calls: found.calls ?? 0,
    findings,
  };
  return { search, fallback: isLive ? twin : undefined };
}

/** pg_stat_statements shows the role that a search ran as. If that came from SET ROLE, its stored settings do not apply. */
function doubtLogin(role: string | undefined, { logins, storedSettings }: Schema): Doubt[] {
  const isTuned = storedSettings.some((each) => each.role === role && methodOfSetting(each.name));
  const other = logins.find(({ canLogIn, groups }) => canLogIn && groups.includes(role ?? ''));
  const message = `the application is assumed to log in as ${role ?? ''}, and would lack that role's settings if it logs in as ${other?.name ?? ''} and switches`;
  return isTuned && other
    ? [
        {
          message,
          help: 'add login to the query, with the role that the application logs in as',
          covers: 'passes',
        },
      ]
    : [];
}

/** Gives each doubt the parameters' new numbers. One about a parameter that is marked as a guess already is left out. */
function restateDoubts(
  { doubts }: Assumptions,
  { placeholders }: BoundQuery,
  kept: readonly number[],
  guesses: CapturedSearch['guesses'],
): string[] {
  const renumber = (label: string) =>
    `$${kept.indexOf(placeholders.findIndex((each) => each.label === label)) + 1}`;
  return doubts
    .map(({ message }) => message.replace(/\$\d+/g, renumber))
    .filter((message) => !(`params.${/^\$(\d+) varies/.exec(message)?.[1] ?? ''}` in guesses));
}

/** The number that a parameter has in the observed text. Binding numbers the parameters anew, without gaps. */
function numberOf({ placeholders }: BoundQuery, index: number): number {
  return Number(at(placeholders, index).key);
}

/** Returns the statement with its constants back in place, and the indexes of the parameters that remain, in order. */
function writeStatement(found: ApplicationSearch, bound: BoundQuery, choices: readonly ParameterChoice[]) {
  const kept = choices.flatMap((choice, index) => (choice.kind === 'value' && choice.isInlined ? [] : index));
  const sql = replaceParameters(found.sql ?? found.statement.text, (number) => {
    const index = bound.placeholders.findIndex(({ key }) => Number(key) === number);
    const choice = at(choices, index);
    if (choice.kind !== 'value' || !choice.isInlined) return `$${kept.indexOf(index) + 1}`;
    const isNumber =
      isNumericType(at(bound.parameters, index).type) && /^\d+(?:\.\d+)?$/.test(choice.value ?? '');
    return isNumber ? (choice.value ?? '') : literal(choice.value);
  });
  return { sql, kept };
}

function writeParameters(
  found: ApplicationSearch,
  bound: BoundQuery,
  choices: readonly ParameterChoice[],
  kept: readonly number[],
  needsAllTypes: boolean,
): QueryConfig['params'] {
  const entries = kept.flatMap((index, place): [number, QueryConfig['params'][string]][] => {
    const choice = at(choices, index);
    const { type, sqlType } = at(bound.parameters, index);
    const isDeclared = found.types?.[numberOf(bound, index) - 1] !== undefined && !INFERRED_TYPE.test(type);
    const typed = needsAllTypes || isDeclared ? { type: sqlType.replace('smallint', 'integer') } : {};
    if (choice.kind === 'scope') return [[place + 1, { scope: choice.scope, ...typed }]];
    if (choice.kind === 'value') return [[place + 1, { value: toYamlValue(choice.value, type), ...typed }]];
    return choice.kind === 'vector' ? [[place + 1, 'vector']] : [];
  });
  return Object.fromEntries(entries);
}

function toYamlValue(value: string | null, type: string): string | number | boolean | null {
  if (type === 'bool' && value !== null) return /^(?:t|y|on|1)/i.test(value);
  return isNumericType(type) && String(Number(value)) === value ? Number(value) : value;
}

function replaceParameters(sql: string, replace: (number: number) => string): string {
  const uses = tokensOf(sql).filter(({ text }) => /^\$\d+$/.test(text));
  return applyEdits(
    sql,
    uses.map((use) => ({ ...use, text: replace(Number(use.text.slice(1))) })),
  );
}

/** Gives a name such as `documents_by_tenant_id`, which stays the same when the rest of the statement changes. */
function nameSearch(subject: string, scopes: readonly string[]): string {
  const words = unique(
    scopes.flatMap(
      (label) =>
        label
          .replace(/::[\w ]+/g, '')
          .match(/[a-z]\w*/gi)
          ?.at(-1) ?? [],
    ),
  ).slice(0, 2);
  const name = words.length > 0 ? `${subject}_by_${words.join('_and_')}` : `${subject}_search`;
  return name
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '_')
    .slice(0, 100);
}
